"""Times a GAN's training step beside the usual hand-written loop in eager PyTorch.

    python -m benchmarks.gan_speed [MODEL ...] [--seconds 1] [--rounds 3]

PyTorch's two nets are Gradloom's own, exported with their weights. Each side has its own process.
Once their first losses agree on the same noise, they take turns, and draw their own.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tables import print_table
from gradloom.core import Adam, ComputeGraph, fit
from gradloom.core.exchange.pytorch import write_pytorch

Layer = tuple[str, dict[str, Any]]

_RATE, _BETA1 = 2e-4, 0.5
_BATCH, _STEPS_AN_EPOCH, _STEPS_COMPARED = 64, 16, 3
_LEAKY: Layer = "LeakyReLU", {}
_NORMED: list[Layer] = [("BatchNorm", {}), ("ReLU", {})]


class Gan(NamedTuple):
    title: str
    noise: int
    shape: tuple[int, ...]
    generator: Sequence[Layer]
    discriminator: Sequence[Layer]


def _mlp(activation: Layer, *widths: int) -> list[Layer]:
    return [layer for n in widths for layer in (("Dense", {"units": n}), activation)][:-1]


def _halving(kind: str, filters: int) -> Layer:
    return kind, {"filters": filters, "kernel": 4, "stride": 2, "padding": 1}


MODELS = {
    "points": Gan(
        "MLP for points in a plane", 8, (2,), _mlp(("ReLU", {}), 64, 64, 2), _mlp(_LEAKY, 64, 64, 1)
    ),
    "mlp": Gan(
        "MLP for 784 pixels",
        64,
        (784,),
        [*_mlp(("ReLU", {}), 256, 256, 784), ("Tanh", {})],
        _mlp(_LEAKY, 256, 256, 1),
    ),
    "dcgan": Gan(
        "DCGAN for 28 × 28, with BatchNorm",
        64,
        (1, 28, 28),
        [
            *(("Dense", {"units": 64 * 7 * 7}), ("Reshape", {"shape": (-1, 64, 7, 7)}), *_NORMED),
            *(_halving("ConvTranspose2D", 32), *_NORMED),
            *(_halving("ConvTranspose2D", 1), ("Tanh", {})),
        ],
        [
            *(_halving("Conv2D", 32), _LEAKY),
            *(_halving("Conv2D", 64), ("BatchNorm", {}), _LEAKY),
            *(("Flatten", {}), ("Dense", {"units": 1})),
        ],
    ),
}


def _graph(gan: Gan, draws_noise: bool) -> ComputeGraph:
    g = ComputeGraph(device="cpu")
    for name, layers in (("generator", gan.generator), ("discriminator", gan.discriminator)):
        body = g.subgraph(name)
        x = body.add_argument(None)
        for kind, settings in layers:
            x = body.add_node(kind, x, **settings)
        body.add_output(x)
    real = g.add_input(("batch", *gan.shape), name="real")
    noise = g.add_input(("batch", gan.noise), name="noise")
    noise = g.add_node("RandomNormal", noise) if draws_noise else noise
    fake = g.add_node("Call", noise, subgraph="generator", name="fake", group="generator")
    g.add_output(fake)
    shared = {"subgraph": "discriminator", "share_weights": True, "group": "discriminator"}
    on_real, on_fake = (g.add_node("Call", rows, **shared) for rows in (real, fake))
    zeros = g.add_node("Iota", shape=("batch", 1), axis=1)
    ones = g.add_node("ScalarAdd", zeros, scalar=1)
    for logits, target, group in (
        (on_real, ones, "discriminator"),
        (on_fake, zeros, "discriminator"),
        (on_fake, ones, "generator"),
    ):
        g.add_node("BinaryCrossEntropyWithLogits", logits, target, group=group)
    return g


def _data(gan: Gan, rows: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    return {
        "real": rng.uniform(-1, 1, (rows, *gan.shape)).astype(np.float32),
        "noise": rng.standard_normal((rows, gan.noise), np.float32),
    }


def _gradloom(gan: Gan, rows: int, draws_noise: bool) -> Callable[[int], list[float]]:
    """A function that trains for some epochs, and gives each step's sum of losses."""
    g, data, adam = _graph(gan, draws_noise), _data(gan, rows), Adam(_RATE, beta1=_BETA1)
    return lambda epochs: fit(g, data, optimizer=adam, batch_size=_BATCH, epochs=epochs).losses


def _pytorch(gan: Gan, rows: int, draws_noise: bool) -> Callable[[int], list[float]]:
    import torch
    from safetensors.torch import load

    source, weights = write_pytorch(_graph(gan, draws_noise)._document, "gan.py").files.values()
    names: dict[str, Any] = {"__name__": "gan"}
    exec(source, names)
    model = names["Model"]()
    model.load_state_dict(load(weights))
    model.to(memory_format=torch.channels_last)
    generator, discriminator = model.fake, model.discriminator
    first, second = (
        torch.optim.Adam(net.parameters(), _RATE, (_BETA1, 0.999), fused=True)
        for net in (discriminator, generator)
    )
    real, noise = map(torch.tensor, _data(gan, rows).values())
    bce, ones = torch.nn.functional.binary_cross_entropy_with_logits, torch.ones(_BATCH, 1)
    zeros, own = torch.zeros_like(ones), list(generator.parameters())

    def step(batch: Any) -> float:
        fake = generator(torch.randn(_BATCH, gan.noise) if draws_noise else noise[batch])
        spots = bce(discriminator(real[batch]), ones) + bce(discriminator(fake.detach()), zeros)
        first.zero_grad()
        spots.backward()
        first.step()
        fools = bce(discriminator(fake), ones)
        second.zero_grad()
        fools.backward(inputs=own)  # which spares it the discriminator's gradients
        second.step()
        return float(spots.item() + fools.item())

    return lambda epochs: [
        step(b) for _ in range(epochs) for b in torch.randperm(rows).split(_BATCH)
    ]


_SIDES = {"Gradloom": _gradloom, "PyTorch": _pytorch}


def _first_losses(side: str, model: str) -> list[float]:
    return _SIDES[side](MODELS[model], _BATCH, False)(_STEPS_COMPARED)


def _step_seconds(side: str, model: str, seconds: float) -> float:
    """The mean over one call that lasts about so long, after one to warm up and one to size it."""
    train = _SIDES[side](MODELS[model], _BATCH * _STEPS_AN_EPOCH, True)

    def timed(epochs: int) -> float:
        started = time.perf_counter()
        train(epochs)
        return time.perf_counter() - started

    train(2)
    epochs = max(round(seconds / timed(1)), 2)
    return timed(epochs) / (epochs * _STEPS_AN_EPOCH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    options, rows = parser.parse_args(), []
    pools = {side: ProcessPoolExecutor(1, get_context("spawn")) for side in _SIDES}
    for model in options.models or MODELS:
        first = [pool.submit(_first_losses, side, model).result() for side, pool in pools.items()]
        np.testing.assert_allclose(first[0], first[1], rtol=2e-3)
        samples = [
            [
                p.submit(_step_seconds, side, model, options.seconds).result()
                for side, p in pools.items()
            ]
            for _ in range(options.rounds)
        ]
        ours, theirs = (statistics.median(side) * 1e3 for side in zip(*samples, strict=True))
        rows.append([MODELS[model].title, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2f}x"])
    for pool in pools.values():
        pool.shutdown()
    print_table(
        "Both turns, in batches of 64", ["GAN", "Gradloom, ms a step", "PyTorch", "Ahead by"], rows
    )


if __name__ == "__main__":
    main()
