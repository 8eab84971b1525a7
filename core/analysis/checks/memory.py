"""Tensors that this machine has no room for. Another may have, so they are only warned of."""

from collections.abc import Iterator

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.findings import Finding
from gradloom.core.base.errors import RunError
from gradloom.core.base.limits import reachable_memory, require_memory
from gradloom.core.ir.types import format_shape, tensor_bytes


def oversized_tensors(context: AnalysisContext) -> Iterator[Finding]:
    """Only the largest, and of equals the first, since the rest mostly follow from it."""
    made = ((op, value) for op in context.index.ops if op.origin for value in op.results)
    largest = max(made, key=lambda pair: tensor_bytes(pair[1].type), default=None)
    if largest is None:
        return
    site, tensor = context.site(largest[0]), largest[1].type
    subject = f"{site.title} has a tensor of shape {format_shape(tensor.shape)}, which"
    try:
        require_memory(tensor_bytes(tensor), subject, free=reachable_memory)
    except RunError as error:
        yield Finding("too-large", "warning", [site.name], str(error))
