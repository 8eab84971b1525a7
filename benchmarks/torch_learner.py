"""The workloads in PyTorch: fused Adam, channels-last images, and its own fused layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.networks import OUTPUT, Layer
from benchmarks.workloads import LEARNING_RATE, LOSSES, Data, Workload, parts_of

Tensors = dict[str, Tensor]

torch.set_flush_denormal(True)  # before its threads start, which inherit this
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False  # every contender computes in float32


class Learner:
    def __init__(
        self, workload: Workload, weights: Data, device: str, compiler: str | None
    ) -> None:
        self._device, self._compiler = device, compiler
        self.edit(workload, weights)

    def start(self, data: Data) -> None:
        self._x, self._y = (self._placed(torch.from_numpy(data[name])) for name in "xy")
        with torch.no_grad():
            for name, tensor in self._tensors.items():
                tensor.copy_(self._starts[name])
        self._optimizer.state.clear()

    def edit(self, workload: Workload, weights: Data) -> None:
        self._batch_size = workload.batch_size
        self._starts = _tensors(workload, weights)
        self._tensors = {
            name: self._placed(start.contiguous().clone()).requires_grad_("running" not in name)
            for name, start in self._starts.items()
        }
        trained = [tensor for tensor in self._tensors.values() if tensor.requires_grad]
        self._optimizer = torch.optim.Adam(trained, LEARNING_RATE, fused=True)
        losses = [layer.name for layer in workload.layers if layer.type in LOSSES]
        self._loss = partial(_loss, _steps(workload.layers, self._tensors, training=True), losses)
        if self._compiler:
            mode = "reduce-overhead" if self._device == "cuda" else None
            self._loss = torch.compile(self._loss, dynamic=False, mode=mode)

    def train(self, epochs: int) -> list[float]:
        x, y, losses = self._x, self._y, []
        is_replayed = self._compiler and self._device == "cuda"  # a replay overwrites its result
        for _ in range(epochs):
            for rows in torch.randperm(len(x), device=self._device).split(self._batch_size):
                self._optimizer.zero_grad()
                loss = self._loss(_take(x, rows), _take(y, rows))
                loss.backward()
                self._optimizer.step()
                losses.append(loss.detach().clone() if is_replayed else loss.detach())
        return torch.stack(losses).tolist()

    def _placed(self, tensor: Tensor) -> Tensor:
        layout = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
        return tensor.to(self._device, memory_format=layout)


class Predictor(torch.nn.Module):
    """A workload's output in inference mode."""

    def __init__(self, workload: Workload, weights: Data) -> None:
        super().__init__()
        layers = workload.without_noise().layers
        end = [layer.name for layer in layers].index(OUTPUT) + 1
        tensors = {
            name: tensor.contiguous() for name, tensor in _tensors(workload, weights).items()
        }
        self._steps = _steps(layers[:end], tensors, training=False)

    def forward(self, x: Tensor) -> Tensor:
        return _run(self._steps, {"x": x})[OUTPUT]


def _tensors(workload: Workload, weights: Data) -> Tensors:
    return {
        name: _in_its_layout(layer, torch.from_numpy(weights[name]))
        for layer in workload.layers
        for name in parts_of(layer).values()
    }


def _in_its_layout(layer: Layer, tensor: Tensor) -> Tensor:
    is_matrix = tensor.ndim == 2 and layer.type not in ("Embedding", "Parameter")
    is_swapped = is_matrix or (layer.type == "ConvTranspose2D" and tensor.ndim == 4)
    return tensor.transpose(0, 1) if is_swapped else tensor


def _take(tensor: Tensor, rows: Tensor) -> Tensor:
    """index_select is quicker than indexing, but has to be shown the layout."""
    if tensor.ndim == 4:
        return tensor.permute(0, 2, 3, 1).index_select(0, rows).permute(0, 3, 1, 2)
    return tensor.index_select(0, rows)


class _Step(NamedTuple):
    name: str
    compute: Callable[..., Tensor]
    inputs: tuple[str, ...]
    spent: list[str]
    """The values that nothing later reads. A module's `forward` would let go of them too."""


def _steps(layers: Sequence[Layer], tensors: Tensors, training: bool) -> list[_Step]:
    last_reader = {name: layer for layer in layers for name in layer.inputs}
    return [
        _Step(
            layer.name,
            _function(
                layer, {part: tensors[name] for part, name in parts_of(layer).items()}, training
            ),
            layer.inputs,
            [name for name in set(layer.inputs) if last_reader[name] is layer],
        )
        for layer in layers
    ]


def _run(steps: Sequence[_Step], values: Tensors) -> Tensors:
    for step in steps:
        values[step.name] = step.compute(*[values[name] for name in step.inputs])
        for name in step.spent:
            del values[name]
    return values


def _loss(steps: Sequence[_Step], losses: Sequence[str], x: Tensor, y: Tensor) -> Tensor:
    values = _run(steps, {"x": x, "y": y})
    return sum((values[name] for name in losses[1:]), values[losses[0]])


_PLAIN = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Exp": torch.exp,
    "Square": torch.square,
    "Rsqrt": torch.rsqrt,
    "ReLU": torch.relu_,  # in every network, nothing else reads its input
    "Tanh": torch.tanh,
    "Softplus": functional.softplus,
    "GELU": functional.gelu,
    "RandomNormal": torch.randn_like,
    "Flatten": lambda x: x.flatten(1),
    "GlobalAvgPool": lambda x: functional.adaptive_avg_pool2d(x, 1).flatten(1),
    "CrossEntropy": lambda x, y: functional.cross_entropy(x.flatten(0, -2), y.flatten()),
    "BinaryCrossEntropyWithLogits": functional.binary_cross_entropy_with_logits,
}


def _function(layer: Layer, own: Tensors, training: bool) -> Callable[..., Tensor]:
    """A layer as a function of its inputs."""
    weight, bias, s = own.get("weight"), own.get("bias"), layer.settings
    window: dict[str, Any] = {key: s[key] for key in s.keys() & {"stride", "padding", "groups"}}
    convolutions = {
        "Conv1D": functional.conv1d,
        "Conv2D": functional.conv2d,
        "ConvTranspose2D": functional.conv_transpose2d,
    }
    statistics = own.get("running_mean"), own.get("running_var")
    functions = {
        **_PLAIN,
        "Parameter": lambda: own[""],
        "Dense": lambda x: functional.linear(x, weight, bias),
        "Embedding": lambda x: functional.embedding(x, weight),
        **{
            name: partial(convolve, weight=weight, bias=bias, **window)
            for name, convolve in convolutions.items()
        },
        "MaxPool2D": lambda x: functional.max_pool2d(x, s["kernel"], **window),
        "BatchNorm": lambda x: functional.batch_norm(x, *statistics, weight, bias, training),
        "LayerNorm": lambda x: functional.layer_norm(x, weight.shape, weight, bias),
        "Dropout": lambda x: functional.dropout(x, s["rate"]),
        "MultiHeadAttention": lambda x: _attend(x, own, s["heads"], s["causal"]),
        "LSTM": lambda x: _recur(x, own, torch.lstm, training),
        "GRU": lambda x: _recur(x, own, torch.gru, training),
        "Clip": lambda x: functional.hardtanh(x, s["min"], s["max"]),
        "ScalarAdd": lambda x: x + s["scalar"],
        "ScalarMul": lambda x: x * s["scalar"],
        "Mean": lambda x: x.mean(s["axes"], s.get("keepdims", False)),
        "Concat": lambda *parts: torch.cat(parts, s["axis"]),
        "SliceRange": lambda x: x.select(s["axis"], s["start"]).unsqueeze(s["axis"]),
        "Loss": lambda x: x.mean() * s["weight"],
    }
    return functions[layer.type]


def _attend(x: Tensor, own: Tensors, heads: int, causal: bool) -> Tensor:
    projected = functional.linear(x, own["weight"], own["bias"]).view(*x.shape[:2], 3, heads, -1)
    parts = projected.permute(2, 0, 3, 1, 4).unbind()
    gathered = functional.scaled_dot_product_attention(*parts, is_causal=causal)
    joined = gathered.transpose(1, 2).reshape(x.shape)
    return functional.linear(joined, own["output_weight"], own["output_bias"])


def _recur(x: Tensor, own: Tensors, recurrence: Callable[..., Any], training: bool) -> Tensor:
    """What nn.LSTM and nn.GRU call. Our LSTM has one bias where theirs has two."""
    second_bias = own.get("recurrent_bias", torch.zeros_like(own["bias"]))
    weights = [own["weight"], own["recurrent_weight"], own["bias"], second_bias]
    zeros = x.new_zeros(1, len(x), own["recurrent_weight"].shape[1])
    start = (zeros, zeros) if recurrence is torch.lstm else zeros
    return recurrence(x, start, weights, True, 1, 0.0, training, False, True)[0]
