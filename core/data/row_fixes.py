"""Fixes that leave rows of a user's data out of training, and that bring them back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.core.analysis.data_fixes import change_holdout, file_source
from gradloom.core.analysis.fixes import Fix
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import counted
from gradloom.core.data.dataset import Dataset
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData, LeftOutRows


@dataclass(frozen=True)
class LeaveOutRows:
    """An edit that keeps rows out of training and validation. Their file stays as it is."""

    rows: LeftOutRows

    def apply(self, document: Document) -> None:
        records = file_source(document).holdout.left_out
        if self.rows not in records:
            change_holdout(document, left_out=(*records, self.rows))


@dataclass(frozen=True)
class BringBackRows:
    """An edit that uses every row that was left out again."""

    def apply(self, document: Document) -> None:
        change_holdout(document, left_out=(), keeps_repeats=True)


def leave_out_fix(
    document: Document, dataset: Dataset, examples: Sequence[int] | Array
) -> Fix | None:
    """A fix that leaves out these examples, if they train or validate and come from a file."""
    keys = dataset.partition and dataset.partition.keys
    if keys is None or not isinstance(document.data_source, FileData):
        return None
    used = np.concatenate([dataset.split.training, dataset.split.validation])
    chosen = np.intersect1d(np.asarray(examples, np.int64), used)
    if not len(chosen) or np.isin(dataset.split.training, chosen).all():
        return None
    what = dataset.name_of(chosen[0]) if len(chosen) == 1 else counted(len(chosen), "row")
    return Fix(f"Leave out {what}", (LeaveOutRows(keys.record(chosen)),))


def bring_back_fix(document: Document) -> Fix | None:
    """A fix that uses all rows again, if any are left out."""
    source = document.data_source
    if isinstance(source, FileData) and (
        source.holdout.left_out or not source.holdout.keeps_repeats
    ):
        return Fix("Bring back the rows that are left out", (BringBackRows(),))
    return None
