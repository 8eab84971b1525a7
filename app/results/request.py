"""The part of the Results panel that runs in the engine's process."""

import time
from dataclasses import dataclass

from gradloom.app.workers.engine import EngineWorker
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.evaluation.results import Evaluation, Part


@dataclass(frozen=True)
class Answer:
    outcome: Evaluation | str
    seconds: float
    """Of the engine's time, which a refusal takes too."""


def answer(
    engine: EngineWorker,
    document: Document,
    part: Part | None,
    most_rows: int | None,
    is_live: bool,
) -> Answer:
    """With `is_live`, of the weights that the running trainer has."""
    from gradloom.core.evaluation.evaluation import evaluate

    started = time.perf_counter()
    outcome: Evaluation | str
    try:
        if is_live and (learned := engine.learned()) is not None:
            document.adopt(learned)  # first, since the split depends on what they trained on
        dataset = engine.dataset(document, is_live)
        assert dataset is not None
        part = part or ("validation" if len(dataset.split.validation) else "training")
        outcome = evaluate(document, dataset, part, most_rows)
    except GradloomError as error:
        outcome = str(error)
    return Answer(outcome, time.perf_counter() - started)
