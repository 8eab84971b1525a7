"""Chooses which of a model's modules become blocks on one level of the canvas."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from gradloom.core.exchange.onnx_import.values import Module

SMALLEST_BLOCK = 3
_SMALLEST_LONE_BLOCK = 5
_LARGEST_LONE_SHARE = 0.6
_COMFORTABLE_LEVEL = 26
_NUMBERING = re.compile(r"_?\d+[a-z]?(?![a-z])")


def blocks_among(modules: Sequence[Module], around: Module) -> set[Module]:
    """The modules to fold, given that of each node in the module `around`. None holds another."""
    tree = _ModuleTree(modules)
    blocks: set[Module] = set()
    for folds_stages in (False, True):
        blocks = set(tree.blocks(around, len(modules), folds_stages))
        left = len(modules) - sum(tree.sizes[block] - 1 for block in blocks)
        if left <= _COMFORTABLE_LEVEL:
            break
    return blocks


class _ModuleTree:
    """The modules within each module, and how many nodes each holds."""

    def __init__(self, modules: Sequence[Module]) -> None:
        self.sizes = Counter(m[:length] for m in modules for length in range(len(m) + 1))
        self._children: dict[Module, list[Module]] = defaultdict(list)
        for module in filter(None, self.sizes):
            self._children[module[:-1]].append(module)
        kinds = Counter(map(_kind, filter(None, self.sizes)))
        self._repeated = {
            module
            for module, size in self.sizes.items()
            if module and size >= SMALLEST_BLOCK and kinds[_kind(module)] > 1
        }

    def blocks(self, around: Module, total: int, folds_stages: bool) -> Iterator[Module]:
        """Repeated modules, and lone ones that are neither tiny nor most of the level.

        A stage, which only lists repeated modules, is looked through unless `folds_stages`.
        """
        for module in self._children[around]:
            size = self.sizes[module]
            within = list(self.blocks(module, total, folds_stages))
            listed = [inner for inner in within if inner in self._repeated]
            if module in self._repeated:
                is_stage = sum(self.sizes[m] for m in listed if m[-1].isdigit()) == size
                is_block = folds_stages or not is_stage
            else:
                is_part = _SMALLEST_LONE_BLOCK <= size <= _LARGEST_LONE_SHARE * total
                is_block = is_part and (folds_stages or not listed)
            yield from [module] if is_block else within


def _kind(module: Module) -> Module:
    """What a module shares with its repetitions."""
    return *module[:-1], _NUMBERING.sub("", module[-1])
