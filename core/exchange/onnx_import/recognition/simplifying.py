"""Rules that take clutter away: constants of one number, chains of moves, and ways to count."""

import math

import numpy as np

from gradloom.core.exchange.onnx_import.recognition.numeric import number, stored
from gradloom.core.exchange.onnx_import.recognition.rewriting import Rewriter
from gradloom.core.exchange.onnx_import.values import DraftNode


def scalar_arithmetic(rewriter: Rewriter, draft: DraftNode) -> DraftNode | None:
    """Arithmetic with a Constant of one element, as a node with that number as its setting."""
    if draft.type not in ("Add", "Sub", "Mul", "Div"):
        return None
    orders = [draft.parents, draft.parents[::-1]]
    for x, constant in orders if draft.type in ("Add", "Mul") else orders[:1]:
        scalar = number(constant)
        if scalar is not None and math.isfinite(scalar) and x.shape == draft.shape:
            scalar = float(str(np.float32(scalar))) if x.dtype == "float32" else scalar
            return rewriter.builder.add(f"Scalar{draft.type}", x, scalar=scalar)
    return None


def merged_moves(rewriter: Rewriter, draft: DraftNode) -> DraftNode | None:
    """One node for two Reshapes or two Transposes, and none for a slice that keeps everything."""
    d, settings = rewriter.builder, draft.settings
    if draft.type == "SliceRange":
        keeps_all = (settings["start"], settings["stop"], settings["step"]) == (0, None, 1)
        return draft.parents[0] if keeps_all else None
    if draft.type not in ("Reshape", "Transpose") or draft.parents[0].type != draft.type:
        return None
    (inner,) = draft.parents
    if draft.type == "Reshape":
        return d.draft(d.reshape(inner.parents[0], draft.shape))
    if not settings["axes"] or not inner.settings["axes"]:
        return None
    rank = len(draft.shape)
    axes = [inner.settings["axes"][axis] % rank for axis in settings["axes"]]
    return d.draft(d.transpose(inner.parents[0], axes))


def positions(rewriter: Rewriter, draft: DraftNode) -> DraftNode | None:
    """One Iota for an Iota that gains axes of length 1, or is looked up in a table of 0, 1, 2..."""
    if draft.type not in ("Reshape", "Gather") or (iota := draft.parents[-1]).type != "Iota":
        return None
    long = [axis for axis, length in enumerate(draft.shape) if length != 1]
    if len(long) != 1 or iota.shape != (draft.shape[long[0]],):
        return None
    if draft.type == "Gather":
        source = draft.parents[0]
        source = source.parents[0] if source.type == "Cast" else source
        table = stored(source)
        if table is None or draft.dtype != "int64" or source.settings.get("trainable"):
            return None
        if not np.array_equal(table.ravel(), np.arange(table.size)):
            return None
    d = rewriter.builder
    return d.add("Iota", shape=d.written(draft.shape), axis=long[0], dtype=draft.dtype)
