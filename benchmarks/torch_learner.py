"""The workloads in PyTorch: fused Adam, channels-last images and its own attention kernel."""

from functools import partial

import torch
from torch.nn import functional

from benchmarks.workloads import (
    LEARNING_RATE,
    Convolution,
    Data,
    Dense,
    Encoder,
    Flatten,
    MeanOfTokens,
    Workload,
)

Tensors = dict[str, torch.Tensor]

_ACTIVATIONS = {"ReLU": torch.relu_, "Tanh": torch.tanh_, None: lambda x: x}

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
            for name, parameter in self._parameters.items():
                parameter.copy_(self._starts[name])
        self._optimizer.state.clear()

    def edit(self, workload: Workload, weights: Data) -> None:
        self._batch_size = workload.batch_size
        self._starts = {
            name: torch.from_numpy(array.T.copy() if array.ndim == 2 else array)
            for name, array in weights.items()
        }
        self._parameters = {
            name: torch.nn.Parameter(self._placed(start.clone()))
            for name, start in self._starts.items()
        }
        self._optimizer = torch.optim.Adam(self._parameters.values(), LEARNING_RATE, fused=True)
        self._loss = partial(_loss, workload.layers, workload.is_binary)
        if self._compiler:
            mode = "reduce-overhead" if self._device == "cuda" else None
            self._loss = torch.compile(self._loss, fullgraph=True, dynamic=False, mode=mode)

    def train(self, epochs: int) -> list[float]:
        x, y, losses = self._x, self._y, []
        is_replayed = self._compiler and self._device == "cuda"  # a replay overwrites its result
        for _ in range(epochs):
            for rows in torch.randperm(len(x), device=self._device).split(self._batch_size):
                self._optimizer.zero_grad()
                loss = self._loss(self._parameters, _take(x, rows), _take(y, rows))
                loss.backward()
                self._optimizer.step()
                losses.append(loss.detach().clone() if is_replayed else loss.detach())
        return torch.stack(losses).tolist()

    def _placed(self, tensor: torch.Tensor) -> torch.Tensor:
        layout = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
        return tensor.to(self._device, memory_format=layout)


def _take(tensor: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """index_select is quicker than indexing, but has to be shown the layout."""
    if tensor.ndim == 4:
        return tensor.permute(0, 2, 3, 1).index_select(0, rows).permute(0, 3, 1, 2)
    return tensor.index_select(0, rows)


def _loss(
    layers: dict[str, object], is_binary: bool, p: Tensors, x: torch.Tensor, y: torch.Tensor
) -> torch.Tensor:
    for name, layer in layers.items():
        if isinstance(layer, Dense):
            x = _ACTIVATIONS[layer.activation](_linear(p, f"{name}.", x))
        elif isinstance(layer, Convolution):
            x = functional.conv2d(x, p[f"{name}.weight"], p[f"{name}.bias"], padding=1).relu_()
            x = functional.max_pool2d(x, 2) if layer.pooled else x
        elif isinstance(layer, Encoder):
            x = x + _attend(p, f"{name}_attention.", _norm(p, f"{name}_norm1.", x), layer.heads)
            hidden = _linear(p, f"{name}_up.", _norm(p, f"{name}_norm2.", x)).relu()
            x = x + _linear(p, f"{name}_down.", hidden)
        elif isinstance(layer, Flatten):
            x = x.flatten(1)
        elif isinstance(layer, MeanOfTokens):
            x = x.mean(1)
    if is_binary:
        return functional.binary_cross_entropy_with_logits(x, y)
    return functional.cross_entropy(x, y)


def _linear(p: Tensors, prefix: str, x: torch.Tensor) -> torch.Tensor:
    return functional.linear(x, p[f"{prefix}weight"], p[f"{prefix}bias"])


def _norm(p: Tensors, prefix: str, x: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, x.shape[-1:], p[f"{prefix}weight"], p[f"{prefix}bias"])


def _attend(p: Tensors, prefix: str, x: torch.Tensor, heads: int) -> torch.Tensor:
    projected = _linear(p, prefix, x).view(*x.shape[:2], 3, heads, -1)
    gathered = functional.scaled_dot_product_attention(*projected.permute(2, 0, 3, 1, 4).unbind())
    return _linear(p, f"{prefix}output_", gathered.transpose(1, 2).reshape(x.shape))
