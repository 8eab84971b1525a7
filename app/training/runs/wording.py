"""How runs are put into words and ranked."""

from collections.abc import Sequence
from typing import NamedTuple

from gradloom.app.session.sweeps.trials import by_sweep
from gradloom.app.system.text import metric_name, score_text
from gradloom.core.base.formatting import counted
from gradloom.core.document.runs import RunRecord, best_trial, contests, is_within_noise
from gradloom.core.edits.differences import ABSENT, data_facts, differences, training_facts
from gradloom.core.tasks import ACCURACY, AVERAGE_PRECISION, metric_named
from gradloom.core.tasks.metric import share_text


class RunFigure(NamedTuple):
    name: str
    value: float
    metric: str | None
    """None for a loss."""

    @property
    def text(self) -> str:
        return score_text(self.metric, self.value)

    @property
    def headline(self) -> str:
        """A run's result in a few words. Validation goes without saying, and so does accuracy."""
        name = self.name.removeprefix("validation ")
        if self.metric == ACCURACY.name:
            name = name.removesuffix(ACCURACY.label)
        name = name.replace(AVERAGE_PRECISION.label, "AP")
        return f"{name.strip()} {self.text}".strip()


class ComparedRow(NamedTuple):
    group: str
    subject: str
    texts: tuple[str, ...]
    """One for each run."""


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def figures_of(run: RunRecord) -> list[RunFigure]:
    """A run's metrics in words, the most telling first."""
    figures, metric = run.figures, run.curves.metric
    leading = run.curves.headline_metric
    candidates = (
        (f"validation {metric_name(leading)}", figures.validation_headline, leading),
        (f"validation {metric_name(metric)}", figures.validation_score, metric),
        ("validation loss", figures.validation_loss, None),
        (f"training {metric_name(leading)}", figures.headline, leading),
        (f"training {metric_name(metric)}", figures.score, metric),
        ("training loss", figures.loss, None),
    )
    return [RunFigure(name, value, unit) for name, value, unit in candidates if value is not None]


def headline_facts(run: RunRecord) -> dict[str, str]:
    """The interval of a run's final score, and how a rare class fares."""
    facts: dict[str, str] = {}
    if (headline := run.headline) is None:
        return facts
    if headline.interval is not None:
        ends = (score_text(headline.metric, end) for end in headline.interval)
        facts[f"95% interval of {metric_name(headline.metric)}"] = " to ".join(ends)
    if (rare := headline.rare_class) is not None:
        facts[f"recall of '{rare.label}'"] = share_text(rare.recall)
        if rare.precision is not None:
            facts[f"precision of '{rare.label}'"] = share_text(rare.precision)
    return facts


def best_ids(runs: Sequence[RunRecord]) -> set[int]:
    """The best of each sweep, and of each group of runs that compete."""
    best = {group[0].id for group in contests(runs) if len(group) > 1}
    return best | {run.id for run in map(best_trial, by_sweep(runs).values()) if run}


def length_text(run: RunRecord) -> str:
    curves = run.curves
    return counted(curves.epochs, "epoch") if curves.epochs else counted(curves.step, "step")


def changes_text(run: RunRecord, previous: RunRecord | None) -> str:
    if previous is None:
        facts = training_facts(run.setup)
        parts = [f"{facts['optimizer']} {facts['learning rate']}, batch size {facts['batch size']}"]
    else:
        found = differences(previous.setup, run.setup)
        # Wires follow from the nodes that came and went, so they are told last.
        parts = [d.brief for d in sorted(found, key=lambda d: d.kind == "rewired")]
    if run.first_step:
        parts.insert(0, "continued")
    return ", ".join(parts) or "same setup"


def comparison(runs: Sequence[RunRecord]) -> list[ComparedRow]:
    """For two runs, their results and all that differed. For one, its results and settings."""
    results = [_results(run) for run in runs]
    subjects = dict.fromkeys(subject for facts in results for subject in facts)
    rows = [
        ComparedRow("Result", s, tuple(facts.get(s, "–") for facts in results)) for s in subjects
    ]
    if len(runs) == 1:
        setup = runs[0].setup
        groups = ("Training", training_facts(setup)), ("Data", data_facts(setup.data_source))
        return rows + [
            ComparedRow(group, subject, (text,))
            for group, facts in groups
            for subject, text in facts.items()
            if text != ABSENT
        ]
    if (is_tied := is_within_noise(*runs)) is not None:
        rows.insert(1, ComparedRow("Result", "the difference", _standings(runs, is_tied)))
    before, after = (run.setup for run in runs)
    changes = [
        ComparedRow(d.group, d.subject if d.kind == "changed" else d.brief, (d.before, d.after))
        for d in differences(before, after)
    ]
    splits = {(s.data_source, s.training.seed, s.training.validation) for s in (before, after)}
    fitted = before.preprocessing, after.preprocessing
    if len(splits) == 1 and all(fitted) and fitted[0] != fitted[1]:
        changes.append(
            ComparedRow("Data", "preprocessing", ("as first fitted", "fitted to other rows"))
        )
    return (changes or [ComparedRow("Setup", "settings, data and graph", ("the same",) * 2)]) + rows


def _standings(runs: Sequence[RunRecord], is_tied: bool) -> tuple[str, ...]:
    if is_tied:
        return ("within noise",) * 2
    ranks = [metric_named(h.metric).rank(h.score) for run in runs if (h := run.headline)]
    return tuple("clearly better" if rank == min(ranks) else "clearly worse" for rank in ranks)


def _results(run: RunRecord) -> dict[str, str]:
    figures = [(figure.name, figure.text) for figure in figures_of(run)]
    facts = dict(figures[:1]) | headline_facts(run) | dict(figures[1:])
    facts["length"] = length_text(run)
    if run.figures.epoch != run.curves.epochs:
        facts["kept epoch"] = f"{run.figures.epoch:,}"
    facts["began"] = f"at step {run.first_step:,}" if run.first_step else "untrained"
    facts["outcome"] = run.outcome + ", edited on the way" * run.is_edited
    if run.trial is not None:
        facts["outcome"] = ": ".join(filter(None, [run.trial.state, run.trial.error]))
    facts["weights"] = "kept" if run.has_weights else "not kept"
    return facts
