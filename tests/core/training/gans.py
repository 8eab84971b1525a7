"""A tiny GAN with two optimizer groups, and its twin as a hand-written PyTorch loop."""

import numpy as np

from gradloom.core import ComputeGraph

ROWS = 8
_rng = np.random.default_rng(0)
DATA = {
    "real": _rng.normal(1, 1, (ROWS, 2)).astype(np.float32),
    "z": _rng.normal(size=(ROWS, 3)).astype(np.float32),
}


def block(g, name, *layers):
    body = g.subgraph(name)
    x = body.add_argument(None, name="x")
    for kind, label, settings in layers:
        x = body.add_node(kind, x, name=label, **settings)
    body.add_output(x)


def gan(random=False, norm=False):
    """With `random` it draws its noise and has dropout. With `norm`, both nets have a BatchNorm."""
    g = ComputeGraph(device="cpu")
    for name, width in (("G", 2), ("D", 1)):
        block(
            g,
            name,
            ("Dense", "hidden", {"units": 5, "bias": not norm}),
            *[("BatchNorm", "norm", {})] * norm,
            ("Tanh", "tanh", {}),
            *[("Dropout", "dropout", {})] * random,
            ("Dense", "last", {"units": width}),
        )
    real, z = g.add_input(("batch", 2), name="real"), g.add_input(("batch", 3), name="z")
    noise = g.add_node("RandomNormal", z, name="noise") if random else z
    fake = g.add_node("Call", noise, subgraph="G", name="fake", group="generator")
    g.add_output(fake)
    shared = {"subgraph": "D", "share_weights": True, "group": "discriminator"}
    g.add_node("Call", real, name="on real", **shared)
    g.add_node("Call", fake, name="on fake", **shared)
    zeros = g.add_node("Detach", g.add_node("ScalarMul", "on real", scalar=0), name="zeros")
    g.add_node("ScalarAdd", zeros, scalar=1, name="ones")
    for name, logits, target, group in (
        ("spots real", "on real", "ones", "discriminator"),
        ("spots fake", "on fake", "zeros", "discriminator"),
        ("fools", "on fake", "ones", "generator"),
    ):
        g.add_node("BinaryCrossEntropyWithLogits", logits, target, name=name, group=group)
    return g


def weights(g):
    return {key: np.array(value) for key, value in g._document.values.items()}


def groups_by_node(document):
    return {node.name: node.group for node in document.graph.by_age() if node.group}


def ungrouped(g):
    for name in groups_by_node(g._document):
        g.configure(name, group="")
    return g
