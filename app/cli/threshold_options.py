"""The options of `evaluate` that choose a threshold, and save the graph with it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.output import say
from gradloom.core.base.errors import FileError
from gradloom.core.base.formatting import share_in
from gradloom.core.document.document import Document
from gradloom.core.evaluation.reports import Report

if TYPE_CHECKING:
    from gradloom.core.evaluation.threshold_choice import Choice

Recall = Annotated[
    str | None,
    typer.Option(metavar="R", help="Choose the threshold that finds this share: 0.8 or 80%."),
]
Precision = Annotated[
    str | None,
    typer.Option(metavar="P", help="Choose the threshold that finds the most at this precision."),
]
ThresholdText = Annotated[
    str | None,
    typer.Option(metavar="T", help="A probability, f1 for the best F1, or none to remove it."),
]
Positive = Annotated[
    str | None, typer.Option(metavar="LABEL", help="The class that the threshold is for.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Where to save the graph with its threshold.")
]

_BEST_F1, _NONE = "f1", "none"
_GOALS = "--recall, --precision or --threshold"
_SAME_ROWS = (
    "The threshold was chosen on these same rows, so its recall and precision flatter it a little."
)


@dataclass
class ThresholdRequest:
    """What the options ask for. Make it before the graph's `file` is read."""

    file: str
    recall: str | None
    precision: str | None
    threshold: str | None
    positive: str | None
    out: Path | None
    force: bool

    def __post_init__(self) -> None:
        from gradloom.app.cli.graph_saver import GraphSaver

        goals = sum(goal is not None for goal in (self.recall, self.precision, self.threshold))
        self.is_made = goals > 0
        self.threshold = self.threshold and self.threshold.casefold()
        if goals > 1:
            raise UsageError(f"Give only one of {_GOALS}.")
        if not goals and self.out is not None:
            raise UsageError(
                f"--out saves the graph with a new threshold, so it needs {_GOALS}. "
                "For the scores in a file, use --json and redirect them."
            )
        if self.positive is not None and (not goals or self.threshold == _NONE):
            raise UsageError(f"--positive names the class of a threshold. Set one with {_GOALS}.")
        self._saver = None if self.out is None else GraphSaver(self.out, self.file, self.force)
        self._choice: Choice | None = None

    def apply(self, document: Document) -> None:
        from gradloom.core.evaluation.threshold_choice import (
            ThresholdGoal,
            meet_goal,
            set_threshold,
        )

        if self._saver is not None:
            self._saver.check(document, will_train=False)
        if self.threshold == _NONE:
            document.threshold = None
        elif self.threshold not in (None, _BEST_F1):
            set_threshold(document, self._probability(), self.positive)
        elif self.is_made:
            goal = ThresholdGoal(
                _share("--recall", self.recall), _share("--precision", self.precision)
            )
            self._choice = meet_goal(document, goal, self.positive)

    def with_warnings(self, report: Report) -> Report:
        if self._choice is None:
            return report
        doubts = *self._choice.warnings, *[_SAME_ROWS] * (report.part == "validation")
        return replace(report, warnings=report.warnings + doubts)

    def to_dict(self) -> dict[str, Any]:
        return {} if self._choice is None else {"chosen": self._choice.to_dict()}

    @property
    def preface(self) -> str:
        return "" if self._choice is None else f"{self._choice}\n\n"

    def save(self, document: Document) -> None:
        if self._saver is not None:
            self._saver.save(document)
            if self._saver.error:
                raise FileError(self._saver.error)
            self._saver.report()
        elif self.is_made:
            say("The graph's file is unchanged. Add --out FILE to save this.")

    def _probability(self) -> float:
        if (probability := share_in(self.threshold or "")) is None:
            raise UsageError(
                f"--threshold takes a probability such as 0.3, {_BEST_F1} or {_NONE}, "
                f"not {self.threshold!r:.80}."
            )
        return probability


def _share(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    if (share := share_in(text)) is None:
        raise UsageError(f"{option} takes a share such as 0.8 or 80%, not {text!r:.80}.")
    return share
