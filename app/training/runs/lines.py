"""Runs as lines of a plot. Each has its own colour and marker; validation is dashed."""

from collections.abc import Sequence

import numpy as np

from gradloom.app.system.text import elided, metric_name
from gradloom.app.training.runs.wording import capitalized
from gradloom.app.widgets.plots.line_figure import LineFigure
from gradloom.app.widgets.plots.line_plot import MARKERS, Line, Plot, has_spike
from gradloom.app.widgets.theme import theme
from gradloom.core.document.curves import Curves, Mark, Series
from gradloom.core.document.runs import RunRecord
from gradloom.core.tasks import metric_named

_CAPTION_CHARACTERS = 40


def color_of(run: RunRecord) -> str:
    return theme().series[(run.id - 1) % len(theme().series)]


def marker_of(run: RunRecord) -> str:
    return list(MARKERS)[(run.id - 1) % len(MARKERS)]


def shared_metric(runs: Sequence[RunRecord]) -> str | None:
    """The latest run's headline, or its other metric if more runs have that: one axis, one unit."""
    scored = [run.curves for run in runs if len(run.curves.score)]
    if not scored:
        return None
    return max(
        (scored[-1].leading_metric, scored[-1].metric),
        key=lambda metric: sum(metric in (c.metric, c.headline_metric) for c in scored),
    )


def kept_marks(curves: Curves) -> tuple[Mark, ...]:
    """A mark at the step that training went back to, if it did."""
    if (step := curves.kept_step) is None:
        return ()
    epoch = curves.epoch.at(step)
    return (Mark(step, f"kept: step {step:,}" if epoch is None else f"kept: epoch {epoch:,.0f}"),)


def run_lines(
    runs: Sequence[RunRecord], metric: str | None, is_by_epoch: bool = False
) -> list[Line]:
    """The runs' lines of the metric, or without one of the loss."""
    lines = []
    for run in runs:
        curves = run.curves
        if metric is None:
            pair = curves.loss if len(curves.loss) else curves.batch_loss, curves.validation_loss
        elif metric in (curves.metric, curves.headline_metric):
            pair = curves.scores_by(metric)
        else:
            continue
        caption = elided(run.name, _CAPTION_CHARACTERS)
        marks = [
            (float(curves.epochs_at(np.array(step)) if is_by_epoch else step), label)
            for step, label in curves.marks + kept_marks(curves)
        ]
        for series, is_dashed in zip(pair, (False, True), strict=True):
            drawn = Series(curves.epochs_at(series.steps), series.values) if is_by_epoch else series
            lines.append(
                Line(drawn, color_of(run), caption, is_dashed, marker=marker_of(run), marks=marks)
            )
    return lines


def draw_runs(plot: Plot, runs: Sequence[RunRecord], metric: str | None) -> None:
    """Draw runs in a large plot. Epochs line up other batch sizes, if all have finished one."""
    is_by_epoch = all(run.curves.epochs for run in runs)
    plot.is_percentage = metric_named(metric).is_percentage
    plot.show_lines(run_lines(runs, metric, is_by_epoch))
    plot.name_axes("Epoch" if is_by_epoch else "Step", value_name(metric))


def runs_view(runs: Sequence[RunRecord], metric: str | None) -> LineFigure | None:
    """What `draw_runs` draws, for a figure."""
    is_by_epoch = all(run.curves.epochs for run in runs)
    lines = [line for line in run_lines(runs, metric, is_by_epoch) if len(line.series)]
    names = "Epoch" if is_by_epoch else "Step", value_name(metric)
    is_percentage = metric_named(metric).is_percentage
    is_logarithmic = not is_percentage and any(has_spike(line.series) for line in lines)
    return LineFigure(lines, names, is_logarithmic, is_percentage) if lines else None


def value_name(metric: str | None) -> str:
    return "Loss" if metric is None else capitalized(metric_name(metric))
