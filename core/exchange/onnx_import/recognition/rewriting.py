"""Applies rules that replace a few draft nodes with fewer."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

from gradloom.core.base.errors import GraphError
from gradloom.core.exchange.onnx_import.assembly import needed
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.values import DraftNode, DynamicLength, UnsupportedError
from gradloom.core.ir.types import DtypeError, ShapeError
from gradloom.core.nodes.declaration import NodeError

# A rule met an unknown shape or a length without a name, or its node refuses the operands.
_MISFITS = (UnsupportedError, ShapeError, DtypeError, GraphError, NodeError)

Rule: TypeAlias = Callable[["Rewriter", DraftNode], DraftNode | None]
"""Gives what can stand for a draft, or None."""


class Rewriter:
    """The drafts that a model's ends need, with the readers of each."""

    def __init__(self, ends: Sequence[DraftNode], axes: Mapping[str, DynamicLength]) -> None:
        self.builder = DraftBuilder(axes=dict(axes))
        self._ends = dict.fromkeys(ends)
        self._readers: dict[DraftNode, set[DraftNode]] = defaultdict(set)
        for draft in needed(ends):
            for parent in draft.parents:
                self._readers[parent].add(draft)

    def apply(self, rule: Rule) -> None:
        """Tries a rule on each draft. The last comes first, so that the longest match wins."""
        for draft in reversed(needed(list(self._ends))):
            while self._readers[draft] and draft.lengths is not None and not draft.refusal:
                self.builder.name, self.builder.module = draft.name, draft.module
                try:
                    new = rule(self, draft)
                except _MISFITS:
                    break
                if new is None:
                    break
                self._replace(draft, new)
                draft = new

    def readers(self, draft: DraftNode) -> Collection[DraftNode]:
        return self._readers[draft]

    def is_private(self, last: DraftNode, inputs: Collection[DraftNode]) -> bool:
        """Whether nothing else reads what lies between the inputs and `last`, but for constants."""
        inner, waiting = {last}, [last]
        while waiting:
            fresh = set(waiting.pop().parents).difference(inner, inputs)
            inner |= fresh
            waiting += fresh
        shared = (draft for draft in inner - {last} if not self._readers[draft] <= inner)
        return all(draft.type == "Constant" for draft in shared)

    def _replace(self, old: DraftNode, new: DraftNode) -> None:
        waiting = [] if self._readers[new] else [new]
        while waiting:
            draft = waiting.pop()
            draft.serial = min(draft.serial, old.serial)
            for parent in draft.parents:
                if not self._readers[parent]:
                    waiting.append(parent)
                self._readers[parent].add(draft)
        for reader in self._readers.pop(old):
            reader.parents = [new if parent is old else parent for parent in reader.parents]
            self._readers[new].add(reader)
        unread = [old]
        while unread:
            draft = unread.pop()
            for parent in set(draft.parents):
                self._readers[parent].discard(draft)
                if not self._readers[parent]:
                    unread.append(parent)
