"""Helpers for trees of nested tuples, since a node yields a tensor or a tuple of them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

Item = TypeVar("Item")
Tree: TypeAlias = Item | tuple["Tree[Item]", ...]


def flatten(tree: Tree[Item]) -> list[Item]:
    if isinstance(tree, tuple):
        return [item for branch in tree for item in flatten(branch)]
    return [tree]


def map_tree(function: Callable[[Any], Item], tree: object) -> Tree[Item]:
    if isinstance(tree, tuple):
        return tuple(map_tree(function, branch) for branch in tree)
    return function(tree)


def unflatten(template: object, items: Iterable[Item]) -> Tree[Item]:
    """The items, grouped as the template's are."""
    remaining = iter(items)
    return map_tree(lambda _: next(remaining), template)


def depth(tree: object) -> int:
    return 1 + max(map(depth, tree), default=0) if isinstance(tree, tuple) else 0
