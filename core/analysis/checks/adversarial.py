"""Checks of a GAN: that its generator can reach the data, and that one discriminator sees both."""

from collections.abc import Iterator

import numpy as np

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.findings import Finding, format_range
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, replacement
from gradloom.core.analysis.heads.head import is_activation
from gradloom.core.graph.generators import RESHAPES, Generator, find_gan
from gradloom.core.ir.program import Value

_UNREACHABLE_VARIANCE = 0.05
"""Noise that strays past a Sigmoid's bounds stays below this share of the data's variance."""


def gan_faults(context: AnalysisContext) -> Iterator[Finding]:
    if (gan := find_gan(context.graph)) is not None:
        yield from _unreachable_data(context, gan)
        yield from _unshared_discriminator(gan)


def _unreachable_data(context: AnalysisContext, gan: Generator) -> Iterator[Finding]:
    assert gan.pair is not None
    made, real = (context.lowered.results.get(path) for path in gan.pair[:2])
    if not isinstance(made, Value) or not isinstance(real, Value):
        return
    if (rows := context.sample_of(real)) is None or not np.isfinite(rows).all():
        return
    reach, rows = context.ranges.of[made], rows.astype(np.float64)
    excess = rows - np.clip(rows, reach.low, reach.high)
    if (excess**2).mean() <= _UNREACHABLE_VARIANCE * rows.var():
        return
    path = gan.pair.made
    while gan.flat.node(path).type in RESHAPES:
        path = gan.flat.parents[path][0]
    site, fix = context.site_at(path), None
    if is_activation(site.node):
        source = site.graph.parents(site.node.id)[0]
        label, new = f"Remove '{site.name}'", list[NewNode]()
        if rows.min() >= -1 and rows.max() <= 1:
            label, new = f"Replace '{site.name}' with a Tanh", [NewNode("Tanh")]
        fix = replacement(site.graph, site.node.id, source, label, *new)
    message = (
        f"{site.title} lets the generator make only "
        f"{format_range(round(reach.low, 5), round(reach.high, 5)).removeprefix('only ')}, but "
        f"the real rows, as the discriminator gets them, run from {rows.min():.4g} to "
        f"{rows.max():.4g}. It can always tell the two apart, however long they train."
    )
    yield Finding("output-range", "warning", [site.name], message, fix)


def _unshared_discriminator(gan: Generator) -> Iterator[Finding]:
    assert gan.pair is not None
    flat, judge = gan.flat, gan.pair.judge
    real = flat.downstream([gan.pair.real]) - flat.downstream(gan.latents)
    twins = [path for path in flat.weight_keys if path in real and path[1:] == judge[1:]]
    keys = {flat.weight_keys.get(path) for path in (judge, *twins)}
    if len(judge) < 2 or judge not in flat.weight_keys or len(keys) < 2:
        return
    calls = sorted({path[0] for path in flat.weight_keys if path[1:] == judge[1:]})
    names = [flat.graph.node(call).name for call in calls]
    message = (
        f"'{names[0]}' and '{names[1]}' each have weights of their own, so no discriminator ever "
        "sees both real rows and samples, and the generator cannot learn how they differ."
    )
    steps = tuple(Configure(call, {"share_weights": True}) for call in calls)
    yield Finding("unshared-weights", "warning", names, message, Fix("Share the weights", steps))
