"""Draws the block that makes one vector of a text's tokens, and leaves its padding out."""

from functools import partial
from typing import NamedTuple

from gradloom.core.edits.fragments import free_name
from gradloom.core.edits.grouping import add_wired
from gradloom.core.graph.model import GraphModel

_HIDDEN = -1e9
_TINY = 1e-24


class Pooling(NamedTuple):
    """How tokens are pooled, in the words of sentence-transformers."""

    modes: tuple[str, ...] = ("mean",)
    """Of cls, max, mean and mean_sqrt_len_tokens. Their vectors stand side by side."""
    is_normalized: bool = False
    """Whether the result is scaled to length 1."""


def add_pooling(graph: GraphModel, pooling: Pooling, tokens: int, mask: int) -> int:
    """A Call that takes (batch, time, width) and a mask of (batch, time) to (batch, width)."""
    name = free_name("Text pooling", graph.subgraphs)
    add = partial(add_wired, graph.add_subgraph(name))
    x, seen = add("Argument", "x"), add("Argument", "mask")
    if pooling.modes != ("cls",):
        seen = add("Cast", "counted", [seen], dtype="float32")
        seen = add("Reshape", "by token", [seen], shape=("batch", -1, 1))
    vectors = []
    for mode in pooling.modes:
        if mode == "cls":
            first = add("SliceRange", "first", [x], axis=1, stop=1)
            vectors.append(add("Flatten", "class token", [first]))
        elif mode == "max":
            padding = add("ScalarSub", "padding", [seen], scalar=1)
            lowered = add("ScalarMul", "hidden", [padding], scalar=-_HIDDEN)
            vectors.append(add("Max", "max", [add("Add", "hide", [x, lowered])], axes=(1,)))
        else:
            total = add("Sum", "total", [add("Mul", "without padding", [x, seen])], axes=(1,))
            count = add("Clip", "at least one", [add("Sum", "count", [seen], axes=(1,))], min=1)
            count = count if mode == "mean" else add("Sqrt", "root", [count])
            vectors.append(add("Div", "mean", [total, count]))
    x = vectors[0]
    for other in vectors[1:]:
        x = add("Concat", "joined", [x, other], axis=1)
    if pooling.is_normalized:
        squared = add(
            "Sum", "squared length", [add("Square", "squares", [x])], axes=(1,), keepdims=True
        )
        factor = add("Rsqrt", "factor", [add("Clip", "above zero", [squared], min=_TINY)])
        x = add("Mul", "length one", [x, factor])
    add("Output", "result", [x])
    return add_wired(graph, "Call", "pooling", [tokens, mask], subgraph=name)
