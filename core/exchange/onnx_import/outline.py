"""Chooses which of a model's modules become blocks on one level of the canvas."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from gradloom.core.exchange.onnx_import.values import Module

SMALLEST_BLOCK = 3
_SMALLEST_LONE_BLOCK = 4
_LARGEST_OPEN_HEAD = 10
# Of the level's nodes. A module with more is the level itself, and folding it would hide all.
_LARGEST_SHARE_OF_A_MODEL, _LARGEST_SHARE_OF_A_BLOCK = 0.6, 0.85
_COMFORTABLE_LEVEL = 26
_NUMBERING = re.compile(r"_?\d+[a-z]?(?![a-z])")


def blocks_among(modules: Sequence[Module], around: Module, head: Module = ()) -> set[Module]:
    """The modules to fold, given that of each node in the module `around`. None holds another.

    A small module around the model's `head` stays open, as users replace that layer.
    """
    tree = _ModuleTree(modules, around, head)
    blocks = set(tree.blocks(around, folds_stages=False))
    if len(modules) - sum(tree.sizes[block] - 1 for block in blocks) <= _COMFORTABLE_LEVEL:
        return blocks
    return set(tree.blocks(around, folds_stages=True))


class _ModuleTree:
    """The modules within each module, and how many nodes each holds."""

    def __init__(self, modules: Sequence[Module], around: Module, head: Module) -> None:
        self.sizes = Counter(m[:length] for m in modules for length in range(len(m) + 1))
        self._head = head
        share = _LARGEST_SHARE_OF_A_BLOCK if around else _LARGEST_SHARE_OF_A_MODEL
        self._largest_lone = share * len(modules)
        self._children: dict[Module, list[Module]] = defaultdict(list)
        for module in filter(None, self.sizes):
            self._children[module[:-1]].append(module)
        kinds = Counter(map(_kind, filter(None, self.sizes)))
        self._repeated = {
            module
            for module, size in self.sizes.items()
            if module and size >= SMALLEST_BLOCK and kinds[_kind(module)] > 1
        }

    def blocks(self, around: Module, folds_stages: bool) -> Iterator[Module]:
        """Repeated modules, and lone ones that are neither tiny nor most of the level.

        Stages, which only list repeated modules, are looked through unless `folds_stages`.
        """
        within = {module: [*self.blocks(module, folds_stages)] for module in self._children[around]}
        not_stages = {
            _kind(module)
            for module in self._repeated.intersection(within)
            if sum(self.sizes[m] for m in within[module] if m[-1].isdigit()) < self.sizes[module]
        }
        for module, inner in within.items():
            size = self.sizes[module]
            if module in self._repeated:
                is_block = folds_stages or _kind(module) in not_stages
            elif self._head[: len(module)] == module and size <= _LARGEST_OPEN_HEAD:
                is_block = False
            else:
                is_part = _SMALLEST_LONE_BLOCK <= size <= self._largest_lone
                is_block = is_part and (folds_stages or self._repeated.isdisjoint(inner))
            yield from [module] if is_block else inner


def _kind(module: Module) -> Module:
    """What a module shares with its repetitions."""
    return *module[:-1], _NUMBERING.sub("", module[-1])
