"""Builds edited copies of a document from recipes, which name edits so that any can be left out."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gradloom.core.analysis import DataStats, Finding, analyze_document, input_stats, split_muted
from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.remedies import heads, layers, scales, settings
from gradloom.core.analysis.run import context_of
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.data import Dataset, load_dataset
from gradloom.core.data.splits.sampling import Split
from gradloom.core.document.document import Document
from gradloom.core.lowering.input_binding import fit_rows
from gradloom.core.training.diagnosis.causes import SCALES
from gradloom.core.training.trainer import Trainer

Data = Dataset | Mapping[int, Array]
RemedyKey = tuple[str, int]
"""A remedy's code, and how many with that code come before it."""

FLATTERING = frozenset({"target-leak", "split-leak", "future-leak", "mixes-rows"})
"""Faults that can raise the score, so that no trial can speak for their fix."""
_MOST_FIXES = 24
_PARTS, _ENOUGH_TO_HOLD_OUT = 5, 100
_HELD_OUT = 1 / _PARTS


@dataclass(frozen=True)
class Recipe:
    """Which edits a copy gets. The analysis's fixes are made unless their code is `unfixed`."""

    optimizer: Optimizer
    head: int | None = None
    """The place of a new head among the candidates."""
    unfixed: frozenset[str] = frozenset()
    remedies: frozenset[RemedyKey] = frozenset()


@dataclass(frozen=True)
class Edit:
    """An edit that was made, as the finding whose fix it is."""

    cause: Finding
    is_certain: bool
    """Whether the analysis reports it. Otherwise it is a guess, which a trial has to bear out."""


@dataclass(frozen=True, eq=False)
class Variant:
    """A document with some edits made, and its data."""

    document: Document
    data: Data
    stats: Mapping[int, DataStats] = field(repr=False)
    edits: tuple[Edit, ...] = ()
    holds_out: bool = False
    """Whether its trainers hold out rows that the user's would train on."""

    @classmethod
    def of(cls, document: Document, data: Data) -> "Variant":
        return cls(document, data, _stats(document, data))

    def trainer(self, split: Split | None = None, **changes: Any) -> Trainer:
        """A trainer that gives no verdict unless asked, with some settings changed."""
        settings = replace(self.document.training, **changes)
        if self.holds_out and split is None:
            if isinstance(self.data, Dataset):
                split = _carved(self.data)
            else:
                settings = replace(settings, validation=_HELD_OUT)
        return Trainer(self.document, self.data, settings, judged=False, split=split)

    def holding_out(self) -> "Variant":
        """The variant with rows held out if it has none, so that memorising is no cure.

        A few rows have none to spare, and nor has a truth table: its rows are the whole task.
        """
        data = self.data
        if isinstance(data, Dataset):
            has_some, arrays = len(data.split.validation) > 0, [*data.named_arrays.values()]
        else:
            has_some, arrays = self.document.training.validation > 0, [*data.values()]
        rows = min((len(array) for array in arrays if array.ndim), default=0)
        if has_some or rows < _ENOUGH_TO_HOLD_OUT:
            return self
        widest = max(arrays, key=np.size)
        is_truth_table = 2 ** min(widest[0].size, 64) <= rows and len(np.unique(widest)) <= 2
        return replace(self, holds_out=not is_truth_table)

    @property
    def arrays(self) -> dict[int, Array]:
        graph = self.document.graph
        return fit_rows(
            graph, self.data.arrays(graph) if isinstance(self.data, Dataset) else self.data
        )

    @cached_property
    def findings(self) -> list[Finding]:
        """The errors, and then the warnings."""
        return [finding for finding in self._all_findings if finding.severity != "info"]

    @cached_property
    def remedies(self) -> dict[RemedyKey, Finding]:
        """The guesses worth a trial, in the order in which they are made."""
        hints = [f for f in self._all_findings if f.code == "no-nonlinearity"]
        found = [
            f for module in (scales, layers, settings) for f in module.candidates(self._context)
        ]
        return dict(_keyed(split_muted(self.document, hints + found)[0]))

    @cached_property
    def heads(self) -> list[Finding]:
        if any(finding.code == "single-class" for finding in self.findings):
            return []  # any head fits one label
        return split_muted(self.document, heads.candidates(self._context))[0]

    def after(self, edit: Edit) -> "Variant | None":
        """The variant with one more edit, unless that no longer fits."""
        assert edit.cause.fix is not None
        document, data, edits = self.document.copy(), self.data, (*self.edits, edit)
        try:
            edit.cause.fix.apply_to(document)
            stats = self.stats
            if isinstance(data, Dataset):
                if document.data_source != self.document.data_source:
                    data = load_dataset(document)
                stats = _stats(document, data)
            return Variant(document, data, stats, edits, self.holds_out)
        except GradloomError:
            return None

    @cached_property
    def _context(self) -> AnalysisContext:
        return context_of(self.document, self.stats)

    @cached_property
    def _all_findings(self) -> list[Finding]:
        return analyze_document(self.document, self.stats).findings


class Variants:
    """The variants of one document. A fix names nodes, so each is found anew after those before."""

    def __init__(self, start: Variant) -> None:
        self.start = start
        self._observed: dict[RemedyKey, Finding] = {}
        self._built: dict[tuple[object, ...], Variant | None] = {}

    def offer(self, finding: Finding) -> None:
        """Add the fix of something that a run has found to the remedies."""
        self._observed.setdefault((finding.code, -1), finding)

    def remedies(self, recipe: Recipe) -> list[RemedyKey]:
        """The remedies that a recipe could take next."""
        variant = self._graph_of(recipe)
        keys = [*variant.remedies, *self._observed] if variant else []
        return [key for key in keys if key not in recipe.remedies]

    def build(self, recipe: Recipe) -> Variant | None:
        """The variant, or None if it has errors."""
        variant = self._graph_of(recipe)
        if variant is None:
            return None
        document = variant.document.copy()
        document.training = document.training.with_optimizer(recipe.optimizer)
        return replace(variant, document=document)

    def _graph_of(self, recipe: Recipe) -> Variant | None:
        variant: Variant | None = self.start
        if recipe.head is not None:
            variant = self._after(self.start, Edit(self.start.heads[recipe.head], False))
        variant = variant and self._fixed(variant, recipe.unfixed)
        left = set(recipe.remedies)
        while variant and left:
            offered = variant.remedies | self._observed
            key = next((key for key in offered if key in left), None)
            if key is None:  # an earlier edit has done away with their cause
                break
            left.remove(key)
            variant = self._after(variant, Edit(offered[key], False))
        is_sound = variant and all(f.severity != "error" for f in variant.findings)
        return variant if is_sound else None

    def _fixed(self, variant: Variant, unfixed: frozenset[str]) -> Variant:
        """The variant after the fixes that the analysis offers, one at a time."""
        tried: set[tuple[str, ...]] = set()
        while len(tried) < _MOST_FIXES:
            due = (
                (finding, key)
                # A scale is judged best on a graph that is otherwise sound.
                for finding in sorted(variant.findings, key=lambda f: f.code in SCALES)
                if finding.fix
                and (finding.severity == "error" or finding.code not in unfixed)
                and (key := (finding.code, *finding.nodes)) not in tried
            )
            if (found := next(due, None)) is None:
                break
            tried.add(found[1])
            variant = self._after(variant, Edit(found[0], True)) or variant
        return variant

    def _after(self, variant: Variant, edit: Edit) -> Variant | None:
        key = id(variant), id(edit.cause)  # both live as long as this cache does
        if key not in self._built:
            self._built[key] = variant.after(edit)
        return self._built[key]


def _stats(document: Document, data: Data) -> Mapping[int, DataStats]:
    if isinstance(data, Dataset):
        return data.summary.input_stats(document.graph)
    return input_stats(data)


def _carved(dataset: Dataset) -> Split:
    """Its split, with some of the training rows held out: the last of a series, or whole groups."""
    rows, _, test = dataset.split
    groups = dataset.partition.groups if dataset.partition else None
    if dataset.timeline is not None:
        training, held = np.split(rows, [math.ceil((1 - _HELD_OUT) * len(rows))])
        return Split(dataset.timeline.apart(training, held), held, test)
    _, members = np.unique(rows if groups is None else groups[rows], return_inverse=True)
    is_held = np.random.default_rng(0).permutation(members.max() + 1)[members] % _PARTS == 1
    return Split(rows[~is_held], rows[is_held], test)


def _keyed(findings: Iterable[Finding]) -> Iterator[tuple[RemedyKey, Finding]]:
    counts = Counter[str]()
    for finding in findings:
        if finding.fix is not None:
            yield (finding.code, counts[finding.code]), finding
            counts[finding.code] += 1
