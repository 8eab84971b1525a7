"""Which values an ONNX node depends on."""

from collections.abc import Iterable, Iterator, Sequence

import onnx


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and what the graphs inside it take from outside."""
    yield from filter(None, node.input)
    for graph in (a.g for a in node.attribute if a.HasField("g")):
        own = {value.name for value in graph.input} | {value.name for value in graph.initializer}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        yield from (name for name in (*read, *(o.name for o in graph.output)) if name not in own)


def nodes_needed(nodes: Sequence[onnx.NodeProto], results: Iterable[str]) -> list[onnx.NodeProto]:
    """Of nodes in running order, those that the results depend on."""
    wanted, kept = set(results), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted.update(names_read(node))
            kept.append(node)
    return kept[::-1]
