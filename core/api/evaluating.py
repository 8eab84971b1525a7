"""The public functions `evaluate` and `choose_threshold`, and their result."""

import os
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradloom.core.api.compute_graph import ComputeGraph
from gradloom.core.api.functions import document_of, optimizers_of, readable
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed, suggestion
from gradloom.core.data.readers.frames import Readable
from gradloom.core.document.document import Document
from gradloom.core.document.sources import ReadOptions
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.cross_validation import cross_validate, fold_settings
from gradloom.core.evaluation.labelled import evaluate_arrays, evaluate_file, evaluate_own
from gradloom.core.evaluation.report_text import report_text
from gradloom.core.evaluation.reports import Report
from gradloom.core.evaluation.results import Evaluation, Part
from gradloom.core.evaluation.threshold_choice import ThresholdGoal, meet_goal, set_threshold
from gradloom.core.lowering.input_binding import named_arrays


class Scores(dict[str, Any]):
    """What `gradloom evaluate --json` prints. Each entry, at any depth, is also an attribute."""

    _text = ""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        hint = suggestion(name, list(self)) or f" There are {listed(list(self), 20)}."
        raise AttributeError(f"There is no {name!r} among these scores.{hint}")

    def __dir__(self) -> Iterator[str]:
        yield from super().__dir__()
        yield from filter(str.isidentifier, self)

    def __str__(self) -> str:
        return self._text or super().__str__()


def evaluate(
    graph: ComputeGraph,
    data: object = None,
    *,
    part: Part | None = None,
    target: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    folds: int | None = None,
    **settings: Any,
) -> Scores:
    """Score a trained graph, with intervals and baselines. The graph is left as it is.

    `data` is a labelled file or folder, a pandas or polars DataFrame, or arrays by Input name.
    `labels` is a table that labels a folder's pictures, or the targets of an array file.
    No data takes the held-out rows of the graph's own data, or the `part` that is named.

    With `folds`, fresh copies are cross-validated instead. They train as the graph last did,
    except for any of `fit`'s `settings` that are given.
    """
    document, given = _on_its_device(graph), _given(document_of(graph), data)
    if part is not None and (data is not None or folds is not None):
        raise DataError("part chooses among the graph's own rows, so it takes no data or folds.")
    if target is not None and (given is None or isinstance(given, Mapping)):
        raise DataError("target names a column of a file or a DataFrame, and none is given.")
    if labels is not None and not isinstance(given, Path):
        raise DataError("labels go with a file or a folder, and none is given.")
    reading = ReadOptions(labels=None if labels is None else Path(labels).absolute())
    if folds is not None:
        chosen = _settings(document, settings)
        (last,) = deque(cross_validate(document, folds, given, reading, chosen, target), maxlen=1)
        assert last.report is not None
        report = last.report
    elif settings:
        raise DataError(f"Without folds nothing trains, so {listed(list(settings))} has no use.")
    elif given is None:
        report = evaluate_own(document, part)
    elif isinstance(given, Mapping):
        report = evaluate_arrays(
            document, given, graph._last_fit.arrays if graph._last_fit else None
        )
    else:
        report = evaluate_file(document, given, reading, target)
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=2)
    return _scores(report)


def choose_threshold(
    graph: ComputeGraph,
    data: object = None,
    *,
    recall: float | None = None,
    precision: float | None = None,
    probability: float | None = None,
    positive: object = None,
) -> Scores:
    """Give the graph the threshold that reaches a recall or a precision, or else has the best F1.

    It is chosen on the validation rows, or on held-out `data` as `evaluate` takes it, and the
    result has its figures there. A `probability` is taken as it is. `positive` is a label.
    """
    own, document = document_of(graph), _on_its_device(graph)
    if probability is not None:
        if any(other is not None for other in (data, recall, precision)):
            raise DataError("A probability is the threshold itself. It takes no goal or data.")
        label = set_threshold(own, probability, positive).positive
        return Scores(positive_class=label, threshold=float(probability))
    given, doubts = _given(own, data), list[str]()

    def score(trial: Document) -> Evaluation:
        assert given is not None
        report = (
            evaluate_arrays(trial, given)
            if isinstance(given, Mapping)
            else evaluate_file(trial, given)
        )
        doubts.extend(report.warnings)
        return report.evaluation

    choice = meet_goal(
        document, ThresholdGoal(recall, precision), positive, None if given is None else score
    )
    own.threshold = document.threshold
    for warning in doubts + choice.warnings:
        warnings.warn(warning, stacklevel=2)
    scores = Scores(choice.to_dict())
    scores._text = str(choice)
    return scores


def _on_its_device(graph: ComputeGraph) -> Document:
    """A copy with the graph's device, and the settings of its last `fit`."""
    document = document_of(graph).without_history()
    settings = graph._last_fit.settings if graph._last_fit else document.training
    device = settings.device if graph.device == "auto" else graph.device
    document.training = replace(settings, device=device)
    return document


def _given(document: Document, data: object) -> Readable | dict[int, Array] | None:
    if isinstance(data, Mapping):
        return named_arrays(document.graph, data)
    if (origin := readable(data)) is None and data is not None:
        raise DataError(
            "The data must be a path, a DataFrame or arrays by Input name, but its type is "
            f"{type(data).__name__}."
        )
    return origin


def _settings(document: Document, given: dict[str, Any]) -> TrainingSettings:
    known = [name for name in vars(document.training) if name != "groups"]
    for name in given.keys() - set(known):
        raise DataError(f"There is no training setting {name!r}.{suggestion(name, known)}")
    if "optimizer" in given:
        given["optimizer"], given["groups"] = optimizers_of(document, given["optimizer"])
    return replace(fold_settings(document), **given)


def _scores(report: Report) -> Scores:
    scores: Scores = _with_attributes(report.to_dict())
    scores._text = report_text(report)
    return scores


def _with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return Scores({name: _with_attributes(entry) for name, entry in value.items()})
    return list(map(_with_attributes, value)) if isinstance(value, list) else value
