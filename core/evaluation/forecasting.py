"""Runs a series' model past the last known value, feeding its forecasts back in."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.base.windows import take_rows
from gradloom.core.data.encoding import TARGET, feed_encoders
from gradloom.core.data.new_rows import NewRows
from gradloom.core.document.document import Document
from gradloom.core.evaluation.predictor import Predictor


def row_outputs(document: Document, predictor: Predictor, new: NewRows) -> Array:
    """The output for each of the new rows. Of a horizon, that is the one step which the row is."""
    if (fitted := document.preprocessing) is None or not fitted.window:
        return predictor.outputs(new.arrays)

    def outputs_of(examples: Array) -> Array:
        outputs = predictor.outputs({n: take_rows(a, examples) for n, a in new.arrays.items()})
        if (horizon := fitted.steps_forecast) == 1:
            return outputs
        if outputs[0].size % horizon:
            raise GraphError(
                f"The output has {outputs[0].size:,} values, which do not suit a horizon of "
                f"{horizon:,} steps."
            )
        by_step = outputs.reshape(len(outputs), horizon, -1)
        return np.asarray(by_step[np.arange(len(outputs)), new.steps[examples], None])

    width = sum(target.width for target in feed_encoders(fitted, TARGET))
    for examples in new.turns[:-1]:
        answers = outputs_of(examples)
        if fitted.labels:
            classes = document.classify(predictor.probabilities(answers)[..., :width])
            answers = np.arange(width) == classes.reshape(len(examples), -1, 1)
        if answers[0].size == width:
            new.feed_back(examples, answers.reshape(len(examples), width))
    return outputs_of(np.arange(len(new.rows)))
