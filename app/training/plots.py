"""The Loss, Accuracy and Gradients plots. They skip the snapshots that they cannot keep up with."""

from dataclasses import replace
from itertools import cycle

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.training.controller import TrainingController
from gradloom.app.system.text import elided, score_text
from gradloom.app.training.gradients import GradientsPanel
from gradloom.app.training.runs.export import export_runs
from gradloom.app.training.runs.lines import kept_marks, run_lines, shared_metric, value_name
from gradloom.app.widgets.plots.line_plot import MARKERS, Line, Plot
from gradloom.app.widgets.theme import theme
from gradloom.core.document.curves import Curves, Series
from gradloom.core.document.runs import RunRecord
from gradloom.core.tasks import ACCURACY, METRICS, metric_named

_SCORE_HINT = "The score on the training and validation rows appears here after each epoch."
_NO_SCORE = "This loss has no accuracy. Wire the prediction to an Output, and feed a target."
_MOST_TERMS = 12
_NAME_CHARACTERS = 24


class TrainingPlots(QObject):
    score_title_changed = Signal(str)

    def __init__(self, training: TrainingController) -> None:
        super().__init__(training)
        self._training = training
        self._shown: Curves | None = None
        self.loss = Plot("loss_plot", "Press Train to see the loss at each step.")
        self.loss.name_axes("Step", "Loss")
        self.score = Plot("accuracy_plot", _SCORE_HINT)
        self.gradients = GradientsPanel(training.workspace)
        self._unprepared = [self.loss, self.score, self.gradients.norms]
        for plot in (self.loss, self.score):
            export_runs(training.workspace, plot, self._runs_shown)
        training.updated.connect(self._schedule)
        training.history.changed.connect(self._redraw_soon)
        training.workspace.measurement_changed.connect(self._on_measurement)

    def _schedule(self) -> None:
        if self._unprepared and self._training.is_training:  # while the engine is still planning
            self._training.workspace.pacer.request(*(plot.prepare for plot in self._unprepared))
            self._unprepared = []
        if self._training.curves is not self._shown:
            self._redraw_soon()

    def _on_measurement(self) -> None:
        if not self._training.is_training:  # or else the next update brings it
            self._redraw_soon()

    def _redraw_soon(self) -> None:
        self._shown = self._training.curves
        self._training.workspace.pacer.request(
            self._draw_loss, self._draw_score, self._draw_gradients
        )

    def _overlaid(self) -> list[RunRecord]:
        history = self._training.history
        return history.runs(history.ticked)

    def _runs_shown(self) -> list[RunRecord]:
        """The runs to export. The current curves go by the name of the run that they came from."""
        curves, training = self._training.curves, self._training
        same = [run for run in training.history.runs() if run.curves.is_like(curves)]
        run = same[-1] if same else RunRecord(1, "Current run", training.workspace.document)
        return self._overlaid() or [replace(run, curves=curves)]

    def _draw_loss(self) -> None:
        if runs := self._overlaid():
            self.loss.show_lines(run_lines(runs, None))
            return
        curves, colors = self._curves(), theme().series
        # Until an epoch ends, the batches are all there is to show.
        batches = Line(curves.batch_loss, colors[0])
        if not len(curves.loss):
            batches = _line(curves, "batch", curves.batch_loss, colors[0])
        lines = [batches, *_pair(curves, curves.loss, curves.validation_loss), *_terms(curves)]
        self.loss.show_lines(lines, max(len(curves.loss_terms) - _MOST_TERMS, 0))

    def _curves(self) -> Curves:
        """The current curves. An autosave goes back to the best epoch, but training does not."""
        curves = self._training.curves
        return replace(curves, kept_step=None) if self._training.is_training else curves

    def _draw_score(self) -> None:
        curves, runs = self._curves(), self._overlaid()
        metric = shared_metric(runs) if runs else curves.leading_metric
        self.score.is_percentage = metric_named(metric).is_percentage
        if runs:
            self.score.show_lines(run_lines(runs, metric) if metric else [])
        else:
            self.score.show_lines(_pair(curves, *curves.scores_by(metric), metric))
        self.score.name_axes("Step", value_name(metric))
        lacks_metric = curves.step > 0 and curves.metric is None
        self.score.hint.setText(_NO_SCORE if lacks_metric else _SCORE_HINT)
        shown = METRICS.get(metric or "", ACCURACY)
        self.score_title_changed.emit(shown.plot_title or shown.title)

    def _draw_gradients(self) -> None:
        self.gradients.show_curves(self._curves())


def _pair(
    curves: Curves, training: Series, validation: Series, metric: str | None = None
) -> list[Line]:
    first, second = theme().series[:2]
    held_out = replace(_line(curves, "validation", validation, second, metric), is_dashed=True)
    if len(validation) and not len(training):  # a headline is followed on these rows alone
        return [held_out]
    return [_line(curves, "training", training, first, metric), held_out]


def _terms(curves: Curves) -> list[Line]:
    """A line for each of several losses, with a marker to tell it by."""
    terms = list(curves.loss_terms.items())[:_MOST_TERMS]
    looks = zip(cycle(theme().series[2:]), cycle(MARKERS))
    return [
        replace(_line(curves, elided(name, _NAME_CHARACTERS), term, color), marker=marker)
        for (name, term), (color, marker) in zip(terms, looks, strict=False)
    ]


def _line(curves: Curves, name: str, series: Series, color: str, metric: str | None = None) -> Line:
    """A line whose caption has its value for the weights that are kept."""
    value = series.last if curves.kept_step is None else series.last_by(curves.kept_step)
    caption = name if value is None else f"{name} {score_text(metric, value)}"
    return Line(series, color, caption, marks=curves.marks + kept_marks(curves))
