"""A document's runs, sweeps and curves, to and from entries. Nothing large is written twice."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from msgspec import UNSET, structs

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError, suggestion
from gradloom.core.document.curves import SAVED_SERIES, Curves, Mark, Series
from gradloom.core.document.document import Document
from gradloom.core.document.runs import Metrics, RunRecord
from gradloom.core.document.state import Moments
from gradloom.core.formats.graph_file import entries
from gradloom.core.formats.graph_file.from_file import at, new_key, setup_of
from gradloom.core.formats.graph_file.split_entries import history_entry, history_of
from gradloom.core.formats.graph_file.sweep_entries import (
    read_variations,
    trial_entry,
    trial_of,
    variation_entries,
)
from gradloom.core.formats.graph_file.tensors import tensor_array, tensor_entry
from gradloom.core.formats.graph_file.to_file import by_owner, setup_sections

# Past this, float64 cannot count in ones.
_LARGEST_COUNT = 2**53


def with_history(file: entries.GraphFile, folder: Path, document: Document) -> entries.GraphFile:
    entitled = document.runs.entitled_to_weights()
    runs = [
        run.without_weights() if run.has_weights and run.id not in entitled else run
        for run in document.runs.by_age()
        if not run.is_running_trial
    ]
    return structs.replace(
        file,
        variations=variation_entries(document),
        runs=[_run_entry(run, folder) for run in runs],
        curves=_own_curves(document.curves.compact(), runs),
        run_tensors=[_tensors_entry(run, document) for run in runs],
    )


def _own_curves(curves: Curves, runs: Sequence[RunRecord]) -> entries.CurvesEntry | int | None:
    """The id of a run that has the same stands for them."""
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
        **setup_sections(run.setup, folder),
    )


def _tensors_entry(run: RunRecord, document: Document) -> entries.RunTensorsEntry:
    setup, values, moments = run.setup, [], []
    for owner, key in by_owner(setup, setup.values):
        array, own = setup.values[key], document.values.get(key)
        is_shared = own is not None and document.knows(key) and _same_bits([array], [own])
        tensor = UNSET if is_shared else tensor_entry(array)
        values.append(entries.RunLeafEntry(**owner, tensor=tensor))
    for owner, key in by_owner(setup, setup.moments):
        arrays, held = setup.moments[key].arrays, document.moments.get(key)
        is_shared = held is not None and document.knows(key) and _same_bits(arrays, held.arrays)
        tensors = UNSET if is_shared else [tensor_entry(array) for array in arrays]
        steps = int(setup.moments[key].steps)
        moments.append(entries.RunMomentsEntry(**owner, steps=steps, tensors=tensors))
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


def _same_bits(ours: Sequence[Array], theirs: Sequence[Array]) -> bool:
    return len(ours) == len(theirs) and all(
        a is b or ((a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes())
        for a, b in zip(ours, theirs, strict=True)
    )


def _curves_entry(curves: Curves) -> entries.CurvesEntry:
    series = {
        name: entries.SeriesEntry(_narrowed(points.steps), _narrowed(points.values))
        for name in SAVED_SERIES
        if len(points := getattr(curves, name))
    }
    marks = [entries.MarkEntry(int(step), label) for step, label in curves.marks]
    return entries.CurvesEntry(
        metric=curves.metric, step=int(curves.step), series=series, marks=marks
    )


def _narrowed(numbers: Array) -> entries.TensorEntry:
    """In 32 bits, if that loses nothing."""
    with np.errstate(all="ignore"):
        narrow = (numbers.astype(dtype) for dtype in (np.int32, np.float32))
        return tensor_entry(next((n for n in narrow if np.array_equal(n, numbers)), numbers))


def read_history(file: entries.GraphFile, folder: Path, document: Document) -> None:
    read_variations(file, document)
    runs = document.runs
    for index, entry in enumerate(file.runs):
        setup = setup_of(entry, folder, path := f"$.runs[{index}]")
        with at(path):
            if entry.id in runs:
                raise FileError(f"An earlier run has the id {entry.id} too.")
            runs.put(entry.id, _run(entry, setup))
    unfilled = set(runs)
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
        is_whole = _add_weights(run.setup, tensors, document, path)
        runs.put(run.id, run if is_whole else run.without_weights())
    if isinstance(file.curves, int):
        with at("$.curves"):
            document.curves = _known_run(document, file.curves).curves
    elif file.curves is not None:
        document.curves = _curves(file.curves, "$.curves")


def _run(entry: entries.RunEntry, setup: Document) -> RunRecord:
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
    )


def _known_run(document: Document, run_id: int) -> RunRecord:
    if run_id not in document.runs:
        raise FileError(f"There is no run with the id {run_id}.")
    return document.runs[run_id]


def _add_weights(
    setup: Document, entry: entries.RunTensorsEntry, document: Document, path: str
) -> bool:
    """False if one that the run shared with the document has been deleted from the file."""
    is_whole = True
    for index, leaf in enumerate(entry.values):
        with at(f"{path}.values[{index}]", leaf.node):
            key = new_key(setup.graph, leaf, setup.values)
            array = document.values.get(key) if leaf.tensor is UNSET else tensor_array(leaf.tensor)
            setup.values.put(key, array)
            is_whole &= array is not None
    for index, memory in enumerate(entry.moments):
        with at(f"{path}.moments[{index}]", memory.node):
            key = new_key(setup.graph, memory, setup.moments)
            if memory.tensors is not UNSET:
                arrays = tuple(map(tensor_array, memory.tensors))
                setup.moments.put(key, Moments(memory.steps, arrays))
            elif key in document.moments:
                setup.moments.put(key, Moments(memory.steps, document.moments[key].arrays))
    return is_whole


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
    return replace(Curves(entry.metric, entry.step, marks=marks), **series)  # type: ignore[arg-type]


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
