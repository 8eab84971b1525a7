"""A document's runs, sweeps and curves, to and from entries. Nothing large is written twice."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET, structs

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError, suggestion
from gradloom.core.document.curves import SAVED_SERIES, Curves, Mark, Series
from gradloom.core.document.document import Document
from gradloom.core.document.headline import Headline, RareClass
from gradloom.core.document.model import Model
from gradloom.core.document.runs import Metrics, RunRecord
from gradloom.core.document.state import Moments
from gradloom.core.document.weights import same_bits
from gradloom.core.formats.graph_file import entries
from gradloom.core.formats.graph_file.from_file import at, new_key, read_model
from gradloom.core.formats.graph_file.split_entries import history_entry, history_of
from gradloom.core.formats.graph_file.stored_tensors import Stored, array_of, moments_of
from gradloom.core.formats.graph_file.sweep_entries import (
    read_search_space,
    search_space_entries,
    trial_entry,
    trial_of,
)
from gradloom.core.formats.graph_file.tensors import (
    MOST_NUMBERS,
    EntryMaker,
    tensor_array,
    tensor_entry,
)
from gradloom.core.formats.graph_file.to_file import by_owner, setup_sections
from gradloom.core.graph.keys import LeafKey

# Past this, float64 cannot count in ones.
_LARGEST_COUNT = 2**53


def with_history(
    file: entries.GraphFile, folder: Path, document: Document, entry_of: EntryMaker
) -> entries.GraphFile:
    entitled = document.runs.entitled_to_weights()
    runs = [
        run.without_weights() if run.has_weights and run.id not in entitled else run
        for run in document.runs.by_age()
        if not run.is_running_trial
    ]
    written = _WrittenValues(document)
    return structs.replace(
        file,
        variations=search_space_entries(document),
        runs=[_run_entry(run, folder) for run in runs],
        curves=_own_curves(document.curves.compact(), runs),
        run_tensors=[_tensors_entry(run, document, written, entry_of) for run in runs],
    )


def _own_curves(curves: Curves, runs: Sequence[RunRecord]) -> entries.CurvesEntry | int | None:
    """The document's curves, or the id of a run that has the same."""
    if not curves.step:
        return None
    twin = next((run for run in reversed(runs) if run.curves.is_like(curves)), None)
    return _curves_entry(curves) if twin is None else twin.id


def _run_entry(run: RunRecord, folder: Path) -> entries.RunEntry:
    return entries.RunEntry(
        id=run.id,
        name=run.name,
        pinned=run.is_pinned,
        outcome=run.outcome,
        first_step=run.first_step,
        edited=run.is_edited,
        figures=entries.MetricsEntry(**asdict(run.figures)),
        trial=None if run.trial is None else trial_entry(run.trial),
        headline=UNSET if run.headline is None else _headline_entry(run.headline),
        **setup_sections(run.setup, folder),
    )


def _headline_entry(headline: Headline) -> object:
    rare = headline.rare_class and entries.RareClassEntry(**asdict(headline.rare_class))
    return entries.HeadlineEntry(**{**vars(headline), "rare_class": rare})


def _headline(entry: Any) -> Headline:
    rare = entry.rare_class and RareClass(**structs.asdict(entry.rare_class))
    return Headline(**{**structs.asdict(entry), "rare_class": rare})


class _WrittenValues:
    """The large values that the file holds so far. Runs of an imported model share many."""

    def __init__(self, document: Document) -> None:
        self._alike: dict[object, list[tuple[Array, entries.TensorReference]]] = {}
        for key in sorted(document.values) if document.runs else ():
            self.refer_or_add(document.values[key], key, None)

    def refer_or_add(
        self, array: Array, key: LeafKey, run_id: int | None
    ) -> entries.TensorReference | None:
        """The entry that already holds these bits. If there is none, this one becomes it."""
        if array.size <= MOST_NUMBERS:
            return None
        alike = self._alike.setdefault((array.shape, array.flat[:MOST_NUMBERS].tobytes()), [])
        found = next((entry for other, entry in alike if same_bits(array, other)), None)
        if found is None:
            own = entries.TensorReference(
                run=run_id, node=key.node_id, part=key.part, calls=key.calls
            )
            alike.append((array, own))
        return found


def _tensors_entry(
    run: RunRecord, document: Document, written: _WrittenValues, entry_of: EntryMaker
) -> entries.RunTensorsEntry:
    setup, values, moments = run.setup, [], []
    for owner, key in by_owner(setup, setup.values):
        array, own = setup.values[key], document.values.get(key)
        if own is not None and same_bits(array, own):
            values.append(entries.RunLeafEntry(**owner))
        elif (reference := written.refer_or_add(array, key, run.id)) is not None:
            values.append(entries.RunLeafEntry(**owner, same_as=reference))
        else:
            values.append(entries.RunLeafEntry(**owner, tensor=entry_of(array)))
    for owner, key in by_owner(setup, setup.moments):
        arrays, held = setup.moments[key].arrays, document.moments.get(key)
        is_shared = held is not None and _all_same(arrays, held.arrays)
        tensors = UNSET if is_shared else [entry_of(array) for array in arrays]
        steps, optimizer = int(setup.moments[key].steps), setup.moments[key].optimizer or UNSET
        moments.append(
            entries.RunMomentsEntry(**owner, steps=steps, tensors=tensors, optimizer=optimizer)
        )
    curves = _curves_entry(run.curves.compact())
    history = setup.split_history
    is_same = bool(history.rows) and history == document.split_history
    return entries.RunTensorsEntry(
        run=run.id,
        curves=curves,
        values=values,
        moments=moments,
        split_history="same" if is_same else history_entry(history),
    )


def _all_same(ours: Sequence[Array], theirs: Sequence[Array]) -> bool:
    return len(ours) == len(theirs) and all(map(same_bits, ours, theirs))


def _curves_entry(curves: Curves) -> entries.CurvesEntry:
    series = {
        name: _series_entry(points) for name in SAVED_SERIES if len(points := getattr(curves, name))
    }
    marks = [entries.MarkEntry(int(step), label) for step, label in curves.marks]
    return entries.CurvesEntry(
        metric=curves.metric,
        headline_metric=curves.headline_metric or UNSET,
        step=int(curves.step),
        series=series,
        marks=marks,
        loss_terms={name: _series_entry(term) for name, term in curves.loss_terms.items()},
        kept_step=curves.kept_step,
    )


def _series_entry(series: Series) -> entries.SeriesEntry:
    return entries.SeriesEntry(_narrowed(series.steps), _narrowed(series.values))


def _narrowed(numbers: Array) -> entries.TensorEntry:
    """The numbers as a tensor of 32 bits, if that loses nothing."""
    with np.errstate(all="ignore"):
        narrow = (numbers.astype(dtype) for dtype in (np.int32, np.float32))
        return tensor_entry(next((n for n in narrow if np.array_equal(n, numbers)), numbers))


def read_history(file: entries.GraphFile, folder: Path, document: Document, stored: Stored) -> None:
    read_search_space(file, document)
    runs = document.runs
    for index, entry in enumerate(file.runs):
        setup = read_model(Model(entry.seed), entry, folder, path := f"$.runs[{index}]")
        with at(path):
            if entry.id in runs:
                raise FileError(f"An earlier run has the id {entry.id} too.")
            runs.put(entry.id, _run(entry, setup))
    unfilled = set(runs)
    models: dict[int | None, Model] = {None: document, **{n: runs[n].setup for n in runs}}
    for index, tensors in enumerate(file.run_tensors):
        with at(path := f"$.run_tensors[{index}]"):
            run = _known_run(document, tensors.run)
            if run.id not in unfilled:
                raise FileError("An earlier entry is for the same run.")
        unfilled.remove(run.id)
        run = replace(run, curves=_curves(tensors.curves, f"{path}.curves"))
        with at(f"{path}.split_history"):
            listed = tensors.split_history
            run.setup.split_history = (
                document.split_history if isinstance(listed, str) else history_of(listed)
            )
        is_whole = _add_weights(run.setup, tensors, models, stored, path)
        runs.put(run.id, run if is_whole else run.without_weights())
    if isinstance(file.curves, int):
        with at("$.curves"):
            document.curves = _known_run(document, file.curves).curves
    elif file.curves is not None:
        document.curves = _curves(file.curves, "$.curves")


def _run(entry: entries.RunEntry, setup: Model) -> RunRecord:
    return RunRecord(
        entry.id,
        entry.name,
        setup,
        figures=Metrics(**structs.asdict(entry.figures)),
        outcome=entry.outcome,
        first_step=entry.first_step,
        is_edited=entry.edited,
        is_pinned=entry.pinned,
        trial=None if entry.trial is None else trial_of(entry.trial),
        headline=None if entry.headline is UNSET else _headline(entry.headline),
    )


def _known_run(document: Document, run_id: int) -> RunRecord:
    if run_id not in document.runs:
        raise FileError(f"There is no run with the id {run_id}.")
    return document.runs[run_id]


def _add_weights(
    setup: Model,
    entry: entries.RunTensorsEntry,
    models: Mapping[int | None, Model],
    stored: Stored,
    path: str,
) -> bool:
    """Read a run's tensors. False if one of its values has been deleted or is missing."""
    is_whole, document = True, models[None]
    for index, leaf in enumerate(entry.values):
        with at(f"{path}.values[{index}]", leaf.node):
            key = new_key(setup.graph, leaf, setup.values)
            array = _value_of(leaf, key, models, stored)
            setup.values.put(key, array)
            is_whole &= array is not None
    for index, memory in enumerate(entry.moments):
        with at(f"{path}.moments[{index}]", memory.node):
            key = new_key(setup.graph, memory, setup.moments)
            steps, kind = memory.steps, memory.optimizer or ""
            if memory.tensors is not UNSET:
                setup.moments.put(key, moments_of(steps, memory.tensors, stored, kind))
            elif key in document.moments:
                setup.moments.put(key, Moments(steps, document.moments[key].arrays, kind))
    return is_whole


def _value_of(
    leaf: entries.RunLeafEntry, key: LeafKey, models: Mapping[int | None, Model], stored: Stored
) -> Array | None:
    if (other := leaf.same_as) is UNSET:
        own = leaf.tensor
        return models[None].values.get(key) if own is UNSET else array_of(own, stored)
    if leaf.tensor is not UNSET:
        raise FileError("It can have only one of 'tensor' and 'same_as'.")
    holder = models.get(other.run)
    key = LeafKey(other.node, other.part, other.calls)
    return None if holder is None else holder.values.get(key)


def _curves(entry: entries.CurvesEntry, path: str) -> Curves:
    series = {}
    for name, points in entry.series.items():
        with at(f"{path}.series.{name:.80}"):
            if name not in SAVED_SERIES:
                raise FileError(f"There is no such series.{suggestion(name, SAVED_SERIES)}")
            series[name] = _series(points, entry.step)
            if name == "epoch" and not _counts_up(series[name].values, _LARGEST_COUNT):
                raise FileError("Its epochs must be whole numbers that ascend from 1 or more.")
    marks = tuple(Mark(mark.step, mark.label) for mark in entry.marks)
    with at(f"{path}.marks"):
        if not _counts_up(np.array([mark.step for mark in marks]), entry.step):
            raise FileError(f"Their steps must ascend from 1 to {entry.step:,}.")
    terms = {}
    for name, points in entry.loss_terms.items():
        with at(f"{path}.loss_terms.{name:.80}"):
            terms[name] = _series(points, entry.step)
    with at(f"{path}.kept_step"):
        if entry.kept_step is not None and entry.kept_step >= entry.step:
            raise FileError(f"It must come before the last step, {entry.step:,}.")
    rest = Curves(
        entry.metric,
        entry.step,
        marks=marks,
        loss_terms=terms,
        kept_step=entry.kept_step,
        headline_metric=entry.headline_metric or None,
    )
    return replace(rest, **series)  # type: ignore[arg-type]


def _series(entry: entries.SeriesEntry, last_step: int) -> Series:
    steps, values = (tensor_array(t).astype(np.float64) for t in (entry.steps, entry.values))
    if steps.ndim != 1 or steps.shape != values.shape:
        raise FileError("Its steps and values must be two lists of one length.")
    if not np.isfinite(values).all():
        raise FileError("Its values must be finite.")
    if not _counts_up(steps, last_step):
        raise FileError(f"Its steps must be whole numbers that ascend from 1 to {last_step:,}.")
    return Series(steps, values)


def _counts_up(numbers: Array, most: int) -> bool:
    if not ((numbers >= 1) & (numbers <= most)).all():
        return False
    return bool((numbers % 1 == 0).all() and (np.diff(numbers) > 0).all())
