"""Folds a model's modules into subgraphs, each of which one Call runs."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.exchange.onnx_import.assembly import needed
from gradloom.core.exchange.onnx_import.modules import common_module, infer_modules
from gradloom.core.exchange.onnx_import.naming import readable
from gradloom.core.exchange.onnx_import.outline import SMALLEST_BLOCK, blocks_among
from gradloom.core.exchange.onnx_import.values import DraftNode, Module

_LARGEST_FLAT_MODEL = 24
_LARGEST_FLAT_BLOCK = 16
_MOST_PORTS = 12
_DEEPEST = 6


def fold_blocks(ends: Sequence[DraftNode]) -> None:
    """Rewires the drafts between a model's Inputs and Outputs, unless they are few."""
    drafts = needed(ends)
    if len(drafts) > _LARGEST_FLAT_MODEL:
        modules = infer_modules(drafts)
        computed = _computed(drafts, ends)
        head = next((modules[draft] for draft in reversed(computed) if draft.tensors), ())
        if blocks_among([modules[draft] for draft in computed], (), head):
            _Folder(modules, head).fold(ends, (), 0)


def _computed(drafts: Sequence[DraftNode], ends: Sequence[DraftNode]) -> list[DraftNode]:
    return [draft for draft in drafts if draft.parents and draft not in ends]


def _readers(drafts: Sequence[DraftNode]) -> dict[DraftNode, set[DraftNode]]:
    readers: dict[DraftNode, set[DraftNode]] = {draft: set() for draft in drafts}
    for draft in drafts:
        for parent in draft.parents:
            readers[parent].add(draft)
    return readers


class _Folder:
    """Folds one level after another, from the top."""

    def __init__(self, modules: Mapping[DraftNode, Module], head: Module) -> None:
        self._modules, self._head = dict(modules), head

    def fold(self, ends: Sequence[DraftNode], around: Module, depth: int) -> None:
        """Folds the level between some ends, which is that of the module `around`."""
        if not depth:
            self._fold_bookkeeping(ends)
        is_crowded = not depth or len(needed(ends)) > _LARGEST_FLAT_BLOCK
        blocks = self._fold_modules(ends, around, depth) if is_crowded and depth < _DEEPEST else ()
        # A list's name stays, as its members have only numbers.
        holders = {b[:n] for b in blocks for n in range(len(around), len(b)) if not b[n].isdigit()}
        self._rename(ends, {around, *holders})

    def _fold_modules(self, ends: Sequence[DraftNode], around: Module, depth: int) -> set[Module]:
        drafts = needed(ends)
        inner = [draft for draft in _computed(drafts, ends) if draft in self._modules]
        blocks = blocks_among(
            [self._modules[draft] for draft in inner], around, () if depth else self._head
        )
        homes = {
            draft: module[:length]
            for draft in inner
            for module in [self._modules[draft]]
            for length in range(len(module) + 1)
            if module[:length] in blocks
        }
        names, readers = _short_names(blocks, around), _readers(drafts)
        for module, members in list(_pieces(drafts, homes)):
            if call := _enclose(members, readers, ends, names[module], ".".join(module)):
                self.fold(call.subgraphs["subgraph"], module, depth + 1)
        return blocks

    def _fold_bookkeeping(self, ends: Sequence[DraftNode]) -> None:
        """Folds the arithmetic that makes masks and positions of nothing but integers."""
        drafts = needed(ends)
        readers = _readers(drafts)
        plain: set[DraftNode] = set()
        for draft in drafts:
            is_data = draft.dtype in FLOATS and (draft.type == "Input" or bool(draft.tensors))
            is_table = draft.type == "Parameter" and all(r.type == "Cast" for r in readers[draft])
            is_known = draft.lengths is not None and not draft.refusal
            if (is_table or not is_data) and is_known and plain.issuperset(draft.parents):
                plain.add(draft)
        plain.difference_update(ends)
        # Each belongs to the one result that it serves, and is a result if it serves several.
        results: dict[DraftNode, DraftNode] = {}
        cones: dict[DraftNode, list[DraftNode]] = defaultdict(list)
        for draft in reversed(_computed(drafts, ends)):
            if draft in plain:
                served = {results.get(reader) for reader in readers[draft]}
                results[draft] = (served.pop() if len(served) == 1 else None) or draft
                cones[results[draft]].insert(0, draft)
        for result, members in cones.items():
            name = _purpose(members)
            # An exporter puts a mask that all layers share in the first of them.
            module = common_module(self._modules.get(reader, ()) for reader in readers[result])
            if call := _enclose(members, readers, ends, name, name):
                self._modules[call] = module
                self._rename(call.subgraphs["subgraph"], None)
            elif len(readers[result]) > 1:
                self._modules |= dict.fromkeys(members, module)

    def _rename(self, ends: Sequence[DraftNode], wrappers: Collection[Module] | None) -> None:
        """Names a level's nodes by their modules, less the wrappers around them, or by type."""
        drafts = [draft for draft in needed(ends) if draft not in ends and draft.type != "Call"]
        modules = [self._modules.get(draft, ()) for draft in drafts if draft.parents]
        sizes = Counter(module[:length] for module in modules for length in range(len(module) + 1))
        for draft in drafts:
            kind, module = (
                draft.type.lower().removeprefix("multihead"),
                self._modules.get(draft, ()),
            )
            if not draft.parents and draft.type != "Iota":
                is_named = draft.type != "Constant" and wrappers is not None
                parts = tuple(draft.name.split("."))
                draft.name = (is_named and ".".join(_within(parts, wrappers or ()))) or kind
            elif not draft.refusal and (draft.module is not None or wrappers is None):
                own = () if wrappers is None else _within(module, wrappers)
                if not own or not (sizes[module] == 1 or draft.tensors or own[-1] == kind):
                    own = (*own, kind)
                elif own[0].isdigit():  # a member of a Sequential
                    own = (f"{kind}_{own[0]}", *own[1:])
                draft.name = readable(".".join(own))


def _purpose(members: Sequence[DraftNode]) -> str:
    """A name for arithmetic on integers and constants, whose result comes last."""
    result = members[-1]
    is_rotary = any(draft.type in ("Sin", "Cos") for draft in members)
    if result.dtype == "bool" or (len(result.shape) == 4 and not is_rotary):
        return "mask"
    return "positions" if is_rotary or result.dtype not in FLOATS else "constants"


def _within(module: Module, wrappers: Collection[Module]) -> Module:
    """A module's name without that of the innermost wrapper around it."""
    lengths = (len(outer) for outer in wrappers if module[: len(outer)] == outer)
    return module[max(lengths, default=0) :]


def _short_names(blocks: set[Module], around: Module) -> dict[Module, str]:
    """The end of each block's name that tells it from the others, such as 'layer.0'."""

    def ending(module: Module, words: int) -> str:
        starts = [place for place, part in enumerate(module) if not part.isdigit()]
        start = max(starts[-words:][:1] or [0])
        return ".".join(module[start if words == 1 else max(start, len(around)) :])

    names: dict[Module, str] = {}
    for words in range(max(map(len, blocks), default=0), 0, -1):
        counts = Counter(ending(module, words) for module in blocks)
        names |= {m: ending(m, words) for m in blocks if counts[ending(m, words)] == 1}
    return {module: readable(names.get(module, ".".join(module))) for module in blocks}


def _pieces(
    drafts: Sequence[DraftNode], homes: Mapping[DraftNode, Module]
) -> Iterator[tuple[Module, list[DraftNode]]]:
    """Each block's drafts, in pieces if the model leaves the block and comes back to it."""
    readers, places = _readers(drafts), {draft: place for place, draft in enumerate(drafts)}
    waiting = {draft: len(set(draft.parents)) for draft in drafts}
    awaited = Counter(
        homes[draft] for draft in homes for p in set(draft.parents) if homes.get(p) != homes[draft]
    )
    ready: dict[Module | None, list[int]] = defaultdict(list)
    for draft in drafts:
        if not waiting[draft]:
            ready[homes.get(draft)].append(places[draft])
    while ready:
        # What lies in no block goes first, and then a block that has all its inputs.
        home = min(ready, key=lambda h: (h is not None, bool(h and awaited[h]), ready[h][0]))
        members = []
        while ready[home]:
            members.append(draft := drafts[heapq.heappop(ready[home])])
            for reader in readers[draft]:
                waiting[reader] -= 1
                if reader in homes and homes[reader] != home:
                    awaited[homes[reader]] -= 1
                if not waiting[reader]:
                    heapq.heappush(ready[homes.get(reader)], places[reader])
        del ready[home]
        if home is not None:
            yield home, members


def _enclose(
    members: Sequence[DraftNode],
    readers: dict[DraftNode, set[DraftNode]],
    ends: Sequence[DraftNode],
    name: str,
    title: str,
) -> DraftNode | None:
    """Puts a Call in the place of some drafts, unless they are too few or have too many wires.

    Constants, and Parameters that nothing else reads, go along. `readers` is kept up to date.
    """
    inner = set(members)
    read = dict.fromkeys(p for draft in members for p in draft.parents if p not in inner)
    sources = [p for p in read if not p.parents and p not in ends]
    taken = [p for p in sources if p.type in ("Constant", "Iota") or readers[p] <= inner]
    passed = [parent for parent in read if parent not in taken]
    results = [draft for draft in members if not readers[draft] <= inner]
    if len(members) < SMALLEST_BLOCK or max(len(passed), len(results)) > _MOST_PORTS:
        return None
    passed.sort(key=lambda draft: _role(draft, inner & readers[draft]) != "x")
    arguments = [
        DraftNode("Argument", _role(p, inner & readers[p]), dtype=p.dtype, lengths=p.lengths)
        for p in passed
    ]
    stand_ins = {p: replace(p) for p in taken} | dict(zip(passed, arguments, strict=True))
    for argument in arguments:
        argument.serial = -1
    for draft in members:
        draft.parents = [stand_ins.get(parent, parent) for parent in draft.parents]
    inside = [*arguments, *(DraftNode("Output", "y", [result]) for result in results)]
    serial = members[-1].serial
    call = DraftNode("Call", name, passed, {"subgraph": title}, subgraphs={"subgraph": inside})
    call.serial, readers[call] = serial, set()
    for parent in read:
        readers[parent] = readers[parent] - inner | ({call} if parent in passed else set())
    for index, result in enumerate(results):
        outer = call
        if len(results) > 1:
            outer = DraftNode("Element", f"{name}.{index}", [call], {"index": index}, serial=serial)
            readers[call].add(outer)
        outer.dtype, outer.lengths = result.dtype, result.lengths
        readers[outer] = readers[result] - inner
        for reader in readers[outer]:
            reader.parents = [outer if parent is result else parent for parent in reader.parents]
    return call


def _role(draft: DraftNode, readers: set[DraftNode]) -> str:
    """The name of the Argument that a draft is passed to."""
    if any(r.type == "MultiHeadAttention" and draft in r.parents[3:] for r in readers):
        return "mask"
    if draft.type == "Parameter":
        return draft.name
    is_special = draft.dtype not in FLOATS or draft.name == "mask"
    return draft.name if is_special and draft.type in ("Input", "Argument", "Call") else "x"
