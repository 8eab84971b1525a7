"""VAEs and GANs drawn in many ways, which all have one decoder, and that decoder in NumPy."""

import numpy as np

from gradloom.core import ComputeGraph

_RNG = np.random.default_rng(0)
WEIGHT, BIAS = _RNG.normal(size=(3, 6)).astype("float32"), _RNG.normal(size=6).astype("float32")


def decoded(noise):
    return 1 / (1 + np.exp(-(noise.astype(float) @ WEIGHT + BIAS)))


def _logits(g, z):
    return g.add_node("Dense", g.add_node("Dropout", z, rate=0.5), name="decode", units=6)


def _with_weights(g, layer="decode"):
    g.set_input(f"{layer}.weight", WEIGHT)
    g.set_input(f"{layer}.bias", BIAS)
    return g


def vae(way, rows="batch"):
    g = ComputeGraph("cpu")
    x = g.add_input((rows, 6), name="x")
    inner = g.subgraph("vae") if way == "in one block" else g
    given = inner.add_argument(None) if way == "in one block" else x
    add = inner.add_node
    if way == "sliced":
        both = add("Dense", given, units=6)
        mean = add("SliceRange", both, axis=1, stop=3)
        spread = add("Softplus", add("SliceRange", both, axis=1, start=3))
    else:
        mean, spread = add("Dense", given, units=3), add("Exp", add("Dense", given, units=3))
    noise = add("RandomNormal", mean)
    if way == "fixed spread":
        code = add("Add", add("ScalarMul", noise, scalar=0.3), mean)
    else:
        code = add("Add", mean, add("Mul", noise, spread))
    logits = _logits(inner, code)
    made = add("Sigmoid", logits) if way != "logits" else logits
    if way == "in one block":
        inner.add_output(mean)
        inner.add_output(made)
        call = g.add_node("Call", x, name="all", subgraph="vae")
        mean, made = (g.add_node("Element", call, index=n) for n in range(2))
    if way == "code first":
        g.add_output(mean)
    if way != "logits":
        g.add_output(made)
    g.add_node("BinaryCrossEntropyWithLogits" if way == "logits" else "MeanSquaredError", made, x)
    g.add_node("Loss", g.add_node("Square", mean))
    return _with_weights(g, "all/decode" if way == "in one block" else "decode")


def gan(way, rows="batch"):
    g = ComputeGraph("cpu")
    real = g.add_input((rows, 6), name="x")
    critic = g.subgraph("critic")
    critic.add_output(critic.add_node("Dense", critic.add_argument(None), units=1))
    inner = g.subgraph("maker") if way == "in a block" else g
    given = inner.add_argument(None) if way == "in a block" else real
    if way == "fed":
        noise = g.add_input((rows, 3), name="z")
    else:
        like = inner.add_node("SliceRange", given, axis=1, stop=3)
        like = g.add_node("Iota", shape=(rows, 3)) if way == "counted" else like
        noise = inner.add_node("RandomUniform" if way == "uniform" else "RandomNormal", like)
    fake = inner.add_node("Sigmoid", _logits(inner, noise))
    if way == "in a block":
        inner.add_output(fake)
        fake = g.add_node("Call", real, name="make", subgraph="maker")
    if way == "reshaped":
        fake = g.add_node("Reshape", g.add_node("Reshape", fake, shape=(rows, 2, 3)), shape=(-1, 6))
    if way == "rescaled":
        fake = g.add_node("ScalarMul", g.add_node("ScalarAdd", fake, scalar=-0.5), scalar=2)
        real = g.add_node("ScalarSub", g.add_node("ScalarMul", real, scalar=2), scalar=1)
    if way == "one batch":
        scores = [g.add_node("Dense", g.add_node("Concat", real, fake, axis=0), units=1)]
    else:
        shares = way != "unshared"
        scores = [
            g.add_node("Call", rows, subgraph="critic", share_weights=shares)
            for rows in (real, g.add_node("Detach", fake))
        ]
    if way == "score first":
        g.add_output(scores[-1])
    if way not in ("no output", "one batch"):
        g.add_output(fake)
    for score in scores:
        g.add_node("Loss", g.add_node("Softplus", score))
    return _with_weights(g, "make/decode" if way == "in a block" else "decode")


VAES = ("plain", "sliced", "fixed spread", "logits", "in one block", "code first")
GANS = ("plain", "counted", "uniform", "in a block", "no output", "score first", "one batch")
GANS += ("rescaled", "unshared", "fed")
DRAWINGS = {f"VAE, {way}": (vae, way) for way in VAES} | {f"GAN, {way}": (gan, way) for way in GANS}
DRAWINGS["GAN, fixed batch"] = gan, "reshaped", 4
DRAWINGS["VAE, fixed batch"] = vae, "plain", 4
