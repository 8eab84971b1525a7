"""A report as plain text: tables of the metrics, the classes and the folds."""

from collections.abc import Iterator, Sequence
from unicodedata import combining, east_asian_width

from gradloom.core.base.formatting import amount_text
from gradloom.core.evaluation.reports import Fold, Report
from gradloom.core.evaluation.results import Evaluation
from gradloom.core.tasks import METRICS, TASKS, Metric
from gradloom.core.tasks.metric import share_text
from gradloom.core.tasks.uncertainty import Interval

_MOST_LINES = 30
_LONGEST_LABEL = 40
_UNDEFINED = "-"


def report_text(report: Report) -> str:
    evaluation = report.evaluation
    blocks = [
        [report.subject],
        _table(list(_metric_rows(evaluation))),
        list(_remarks(evaluation)),
        _shortened(_class_rows(evaluation), "classes"),
        _shortened(_fold_rows(report.folds), "folds"),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _metric_rows(evaluation: Evaluation) -> Iterator[list[str]]:
    scores = evaluation.scores
    has_linear = any(score.linear for score in scores.values())
    yield ["", "model", "95% interval", "baseline", *[TASKS[evaluation.task].rival] * has_linear]
    for name in sorted(scores, key=lambda name: name != evaluation.metric):
        metric, score = METRICS[name], scores[name]
        baselines = [score.baseline, *[score.linear] * has_linear]
        yield [
            metric.title,
            _figure(metric, score.value),
            " to ".join(_figure(metric, end) for end in score.interval or ()),
            *(_figure(metric, one.score) if one else _UNDEFINED for one in baselines),
        ]


def _remarks(evaluation: Evaluation) -> Iterator[str]:
    yield f"The baseline always answers {evaluation.baseline.answer}."
    if evaluation.linear_remark:
        yield evaluation.linear_remark
    if evaluation.positive is not None:
        yield f"The positive class is {evaluation.positive!r:.80}" + (
            "."
            if evaluation.threshold is None
            else f", predicted from a probability of {evaluation.threshold:g}."
        )
    yield from dict.fromkeys(score.reason for score in evaluation.scores.values() if score.reason)


def _class_rows(evaluation: Evaluation) -> list[list[str]]:
    def share(value: float, rows: int, span: Interval | None) -> list[str]:
        return [share_text(value) if rows else _UNDEFINED, " to ".join(map(share_text, span or ()))]

    return [["class", "rows", "precision", "95% interval", "recall", "95% interval"]] + [
        [
            " ".join(label.split())[:_LONGEST_LABEL],
            f"{one.rows:,}",
            *share(one.precision, one.predicted_rows, one.precision_interval),
            *share(one.recall, one.rows, one.recall_interval),
        ]
        for label, one in evaluation.classes.items()
    ]


def _fold_rows(folds: Sequence[Fold]) -> list[list[str]]:
    metrics = [METRICS[name] for fold in folds[:1] for name in fold.evaluation.scores]
    return [["fold", "rows", *(metric.label for metric in metrics)]] + [
        [
            str(number),
            f"{fold.evaluation.rows:,}",
            *(_figure(metric, fold.evaluation.scores[metric.name].value) for metric in metrics),
        ]
        for number, fold in enumerate(folds, 1)
    ]


def _figure(metric: Metric, score: float) -> str:
    if score != score:  # NaN
        return _UNDEFINED
    is_ratio = metric.higher_is_better and abs(score) < 10
    return metric.text(score, "{:z.3f}".format if is_ratio else amount_text)


def _shortened(rows: list[list[str]], name: str) -> list[str]:
    """A table that has a header, or nothing if it has no more."""
    rest = len(rows) - 1 - _MOST_LINES
    more = [f"The JSON also has the other {rest:,} {name}."] * (rest > 1)
    return _table(rows[: _MOST_LINES + 1] if more else rows) + more if rows[1:] else []


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column stands to the left, and the figures to the right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        first, *gaps = (
            " " * (width - _width(cell)) for width, cell in zip(widths, row, strict=True)
        )
        lines.append("  ".join([row[0] + first, *map(str.__add__, gaps, row[1:])]).rstrip())
    return lines


def _width(text: str) -> int:
    """In a terminal's cells."""
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)
