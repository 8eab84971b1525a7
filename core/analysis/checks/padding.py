"""Checks that the padding after a text is masked."""

from collections.abc import Iterator

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix
from gradloom.core.ir.primitives.indexing import Gather
from gradloom.core.ir.program import Value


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
