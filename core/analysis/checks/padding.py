"""Checks that the padding after a text is masked."""

from collections.abc import Iterator

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix
from gradloom.core.ir.primitives.indexing import Gather
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import flatten

_READERS = {
    "BatchNorm": "counts a text's padding in its statistics. LayerNorm does not.",
    "Flatten": "merges a text's steps, so later nodes read its padding too. Mean and Max skip it.",
    "TopK": "ranks a text's padding among its steps, and later nodes read it. Max skips it.",
    "ArgTopK": "ranks a text's padding among its steps.",
    "While": "does not know which steps of a text are padding, nor do the nodes after it.",
}
"""By type of node: what it does that the mask cannot prevent."""


def unmasked_padding(context: AnalysisContext) -> Iterator[Finding]:
    """An Input of texts that does not name their padding, unless the graph masks it by hand."""
    for tokens, known in context.input_stats.items():
        node = context.graph.nodes[context.leaf_of[tokens].key.node_id]
        if known.padding in (None, node.settings["padding"]) or tokens.rank != 2:
            continue
        if node.settings["padding"] is None and not _is_only_looked_up(context, tokens):
            continue
        message = (
            f"Input '{node.name}' gets texts that are filled up with the token {known.padding}, "
            "but that is not its padding. So attention, recurrent layers and pooling read the "
            "filling as words, and it drowns out a short text."
        )
        fix = Fix("Mask the padding", (Configure(node.id, {"padding": known.padding}),))
        yield Finding("unmasked-padding", "warning", [node.name], message, fix)


def counted_padding(context: AnalysisContext) -> Iterator[Finding]:
    """A node that gets masked steps, and reads their padding all the same."""
    if all(node.settings["padding"] is None for node in context.graph.of_type("Input")):
        return
    results, paddings = context.lowered.results, context.lowered.builder.paddings
    for path in results:
        site = context.site_at(path)
        if (what := _READERS.get(site.node.type)) is None:
            continue
        given = (results.get((*path[:-1], parent)) for parent in site.graph.parents(site.node.id))
        padded = [x for x in given if isinstance(x, Value) and paddings.of(x)]
        if site.node.type.endswith("TopK"):
            padded = [x for x in padded if paddings.along(x, [site.node.settings["axis"]])]
        is_kept = site.node.type == "Flatten" and any(map(paddings.of, flatten(results[path])))
        if padded and not is_kept:
            yield Finding("counted-padding", "info", [site.name], f"{site.title} {what}")


def _is_only_looked_up(context: AnalysisContext, tokens: Value) -> bool:
    """Whether an Embedding reads the tokens, and nothing makes a mask of them."""
    reached, is_looked_up = {tokens}, False
    for op in context.index.ops:
        if reached.isdisjoint(op.operands):
            continue
        if isinstance(op.primitive, Gather) and op.operands[1] in reached:
            is_looked_up = True
        elif any(result.dtype != tokens.dtype for result in op.results):
            return False
        else:
            reached.update(op.results)
    return is_looked_up
