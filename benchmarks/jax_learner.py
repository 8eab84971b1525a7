"""The four classic workloads in JAX: a whole step in one `jit`, or an epoch in one `scan`."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.networks import Layer
from benchmarks.workloads import LEARNING_RATE, Data, Workload

Arrays = dict[str, jax.Array]
State = tuple[Arrays, Arrays, Arrays, jax.Array]
"""The weights, Adam's two moments, and its count of steps."""

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class Learner:
    def __init__(self, workload: Workload, weights: Data, device: str, compiler: str) -> None:
        jax.config.update("jax_platforms", device)
        if device == "cuda":  # every contender computes in float32
            jax.config.update("jax_default_matmul_precision", "highest")
        self._scans = compiler == "scan"
        self._generator = np.random.default_rng(0)
        self.edit(workload, weights)

    def start(self, data: Data) -> None:
        x = data["x"].transpose(0, 2, 3, 1) if data["x"].ndim == 4 else data["x"]
        self._data = jax.block_until_ready(jax.device_put((x, data["y"])))
        self._reset()

    def edit(self, workload: Workload, weights: Data) -> None:
        self._batch_size = workload.batch_size
        self._starts = {
            n: w.transpose(2, 3, 1, 0) if w.ndim == 4 else w for n, w in weights.items()
        }
        self._run = jax.jit(partial(_epoch if self._scans else _step, workload), donate_argnums=1)
        self._reset()

    def train(self, epochs: int) -> list[float]:
        losses, state, count = [], self._state, len(self._data[0])
        for _ in range(epochs):
            order = self._generator.permutation(count).astype(np.int32)
            batches = order.reshape(-1, self._batch_size)
            for rows in [batches] if self._scans else batches:
                state, loss = self._run(self._data, state, rows)
                losses.append(loss)
        self._state = jax.block_until_ready(state)
        return np.ravel(jax.device_get(losses)).tolist()

    def _reset(self) -> None:
        makers = np.copy, np.zeros_like, np.zeros_like
        trees = [jax.tree.map(make, self._starts) for make in makers]
        self._state = jax.block_until_ready(jax.device_put((*trees, np.float32(0))))


def _epoch(
    workload: Workload, data: tuple[jax.Array, ...], state: State, batches: jax.Array
) -> tuple[State, jax.Array]:
    return jax.lax.scan(partial(_step, workload, data), state, batches)


def _step(
    workload: Workload, data: tuple[jax.Array, ...], state: State, rows: jax.Array
) -> tuple[State, jax.Array]:
    weights, means, squares, count = state
    batch = [array.at[rows].get(mode="promise_in_bounds") for array in data]
    loss, gradients = jax.value_and_grad(partial(_loss, workload))(weights, *batch)
    count += 1
    rate, unbias = LEARNING_RATE / (1 - _BETA1**count), jax.lax.rsqrt(1 - _BETA2**count)
    means = jax.tree.map(lambda m, g: _BETA1 * m + (1 - _BETA1) * g, means, gradients)
    squares = jax.tree.map(lambda v, g: _BETA2 * v + (1 - _BETA2) * g * g, squares, gradients)
    weights = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) * unbias + _EPSILON), weights, means, squares
    )
    return (weights, means, squares, count), loss


def _loss(workload: Workload, p: Arrays, x: jax.Array, y: jax.Array) -> jax.Array:
    values = {"x": x, "y": y}
    for layer in workload.layers:
        values[layer.name] = _computed(layer, p, *(values[name] for name in layer.inputs))
    return values[workload.layers[-1].name]


def _computed(layer: Layer, p: Arrays, x: jax.Array, other: jax.Array | None = None) -> jax.Array:
    prefix = f"{layer.name}."
    return {
        "Add": lambda: x + other,
        "ReLU": lambda: jax.nn.relu(x),
        "Tanh": lambda: jnp.tanh(x),
        "Dense": lambda: _linear(p, prefix, x),
        "Conv2D": lambda: _convolve(p, prefix, x),
        "MaxPool2D": lambda: _pool(x),
        "LayerNorm": lambda: _norm(p, prefix, x),
        "MultiHeadAttention": lambda: _attend(p, prefix, x, layer.settings["heads"]),
        "Flatten": lambda: x.transpose(0, 3, 1, 2).reshape(len(x), -1),
        "Mean": lambda: x.mean(layer.settings["axes"]),
        "BinaryCrossEntropyWithLogits": lambda: (jax.nn.softplus(x) - x * other).mean(),
        "CrossEntropy": lambda: _cross_entropy(x, other),
    }[layer.type]()


def _cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, logits.shape[1])).sum(1).mean()


def _convolve(p: Arrays, prefix: str, x: jax.Array) -> jax.Array:
    layouts, weight = ("NHWC", "HWIO", "NHWC"), p[f"{prefix}weight"]
    y = jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=layouts)
    return y + p[f"{prefix}bias"]


def _pool(x: jax.Array) -> jax.Array:
    """On the CPU, reduce_window's gradient is far slower than this one's."""
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))


def _linear(p: Arrays, prefix: str, x: jax.Array) -> jax.Array:
    y = x.reshape(-1, x.shape[-1]) @ p[f"{prefix}weight"] + p[f"{prefix}bias"]
    return y.reshape(*x.shape[:-1], -1)


def _norm(p: Arrays, prefix: str, x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=1e-5) * p[f"{prefix}weight"] + p[f"{prefix}bias"]


def _attend(p: Arrays, prefix: str, x: jax.Array, heads: int) -> jax.Array:
    projected = _linear(p, prefix, x).reshape(*x.shape[:2], 3, heads, -1)
    queries, keys, values = projected.transpose(2, 0, 3, 1, 4)
    scores = queries / math.sqrt(queries.shape[-1]) @ keys.swapaxes(-1, -2)
    gathered = jax.nn.softmax(scores) @ values
    return _linear(p, f"{prefix}output_", gathered.swapaxes(1, 2).reshape(x.shape))
