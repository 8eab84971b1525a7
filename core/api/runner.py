"""The frozen graph that `ComputeGraph.compile` returns."""

import warnings
from collections.abc import Mapping
from typing import Any

from gradloom.core.training.inference.answering import Answerer
from gradloom.core.training.inference.frozen_graph import Inference


class Runner:
    """Computes chosen nodes in inference mode. Later edits and training do not reach it."""

    def __init__(self, inference: Inference, output_count: int) -> None:
        self._answerer = Answerer(inference)
        self._output_count = output_count

    def run(self, feeds: Mapping[str, object] | None = None) -> tuple[list[Any], list[Any]]:
        """The outputs and the traced values, from one run on arrays given by Input name.

        Only the Inputs that those nodes use are needed. A tuple node gives a tuple of arrays.
        Arrays on another scale than those of training give a warning.
        """
        arrays, doubts = self._answerer.answer({} if feeds is None else feeds)
        for warning in doubts:
            warnings.warn(warning, stacklevel=2)
        return arrays[: self._output_count], arrays[self._output_count :]
