"""Curves as the columns of a spreadsheet."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.document.curves import BY_EPOCH, Mark, Series
from gradloom.core.document.runs import RunRecord


def epoch_table(runs: Sequence[RunRecord]) -> dict[str, list[object]]:
    """A row for each epoch of each run. A metric's and a loss term's columns bear its name."""
    rows: list[dict[str, object]] = []
    for run in runs:
        curves, headline = run.curves, run.curves.headline_metric or "headline"
        figures = {
            name.replace("score", curves.metric or "score").replace("headline", headline): series
            for name in BY_EPOCH
            if len(series := getattr(curves, name))
        }
        figures |= {f"loss {name}": term for name, term in curves.loss_terms.items()}
        steps = np.unique(np.concatenate([[], *(series.steps for series in figures.values())]))
        changes = _changes(curves.marks, steps)
        for step, epoch, change in zip(steps, curves.epochs_at(steps), changes, strict=True):
            values = {name: series.at(step) for name, series in figures.items()}
            row = {"run": run.name, "epoch": round(epoch), "step": int(step), **values}
            rows.append({**row, "change": change} if change else row)
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def step_table(runs: Sequence[RunRecord]) -> dict[str, list[object]]:
    """A row for each batch loss that the runs have kept."""
    table = series_table([(run.name, run.curves.batch_loss) for run in runs], "run", "loss")
    curves = [run.curves for run in runs]
    if any(each.marks for each in curves):
        table["change"] = [
            c for each in curves for c in _changes(each.marks, each.batch_loss.steps)
        ]
    return table


def series_table(
    named: Sequence[tuple[str, Series]], name_column: str, value_column: str
) -> dict[str, list[object]]:
    """A row for each point."""
    return {
        name_column: [name for name, series in named for _ in range(len(series))],
        "step": [int(step) for _, series in named for step in series.steps],
        value_column: [value for _, series in named for value in series.values.tolist()],
    }


def _changes(marks: Sequence[Mark], steps: Array) -> list[str]:
    """A label for each step. A mark goes to the first that its change affected."""
    labels: list[list[str]] = [[] for _ in range(len(steps) + 1)]
    for mark in marks:
        labels[np.searchsorted(steps, mark.step, side="right")].append(mark.label)
    return ["; ".join(together) for together in labels[:-1]]
