"""The layers in float64 NumPy, as plain loops. `own(part)` gives one of a layer's tensors."""

import numpy as np


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def log_softmax(x, axis=-1):
    return x - np.logaddexp.reduce(x, axis=axis, keepdims=True)


def pair(size):
    return (size, size) if isinstance(size, int) else size


def dense(own, x, bias, **_):
    return x @ own("weight") + (own("bias") if bias else 0)


def ensemble_dense(own, x, members, **_):
    seen = [x if x.ndim == 2 else x[:, m] for m in range(members)]
    return np.stack([seen[m] @ own("weight")[m] + own("bias")[m] for m in range(members)], 1)


def piecewise_linear(own, x, bins, **_):
    parts = [x * (0.1 + 3 * own("gate"))]
    curves = own("weight") * own("shares") * 16 / bins
    for feature, edges, of_feature in zip(own("chosen"), own("edges"), curves, strict=True):
        for rises in of_feature:
            heights = np.cumsum([0, *rises]) - rises.sum() / 2
            parts.append(np.interp(x[:, feature], edges, heights)[:, None])
    return np.concatenate(parts, axis=1)


def windows(x, kernel, stride, padding, dilation=1, fill=0):
    """(N, C, down, across, kernel height, kernel width)."""
    (kh, kw), (sh, sw), (ph, pw), (dh, dw) = map(pair, (kernel, stride, padding, dilation))
    padded = np.pad(x, [(0, 0), (0, 0), (ph, ph), (pw, pw)], constant_values=fill)
    span = (dh * (kh - 1) + 1, dw * (kw - 1) + 1)
    every = np.lib.stride_tricks.sliding_window_view(padded, span, axis=(2, 3))
    return every[:, :, ::sh, ::sw, ::dh, ::dw]


def correlate(x, weight, groups, **window):
    seen = np.split(windows(x, **window), groups, axis=1)
    filters = np.split(weight, groups)
    parts = [np.einsum("ncyxij,fcij->nfyx", *p) for p in zip(seen, filters, strict=True)]
    return np.concatenate(parts, axis=1)


def conv_2d(own, x, kernel, stride, padding, dilation, groups, bias, **_):
    window = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    return correlate(x, own("weight"), groups, **window) + (
        own("bias")[:, None, None] if bias else 0
    )


def conv_1d(own, x, kernel, stride, padding, dilation, groups, bias, **_):
    window = {
        "kernel": (1, kernel),
        "stride": stride,
        "padding": (0, padding),
        "dilation": dilation,
    }
    y = correlate(x[:, :, None], own("weight")[:, :, None], groups, **window)[:, :, 0]
    return y + (own("bias")[:, None] if bias else 0)


def conv_transpose_2d(own, x, stride, padding, dilation, groups, bias, output_padding, **_):
    weight = own("weight")
    (sh, sw), (ph, pw), (dh, dw), (eh, ew) = map(pair, (stride, padding, dilation, output_padding))
    (n, _, h, w), (filters, seen, kh, kw) = x.shape, weight.shape
    height, width = (h - 1) * sh + dh * (kh - 1) + 1 + eh, (w - 1) * sw + dw * (kw - 1) + 1 + ew
    y = np.zeros((n, filters, height, width))
    for f, c, i, j in np.ndindex(weight.shape):
        source = x[:, f // (filters // groups) * seen + c]
        y[:, f, i * dh :: sh, j * dw :: sw][:, :h, :w] += source * weight[f, c, i, j]
    return y[:, :, ph : height - ph, pw : width - pw] + (own("bias")[:, None, None] if bias else 0)


def standardize(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def batch_norm(own, x, eps, **_):
    column = (-1, *[1] * (x.ndim - 2))
    scaled = standardize(x, (0, *range(2, x.ndim)), eps) * own("weight").reshape(column)
    return scaled + own("bias").reshape(column)


def attention(own, query, key=None, value=None, mask=None, *, heads, causal, **_):
    key = query if key is None else key
    inputs = (query, key, key if value is None else value)
    parts = zip(inputs, np.split(own("weight"), 3, 1), np.split(own("bias"), 3), strict=True)
    gathered = []
    offsets = np.zeros((1, 1)) if mask is None else mask
    offsets = offsets if offsets.dtype.kind not in "biu" else np.where(offsets, 0, -np.inf)
    offsets = offsets[:, None, None] if offsets.ndim == 2 else offsets
    by_head = zip(*(np.split(x @ w + b, heads, -1) for x, w, b in parts), strict=True)
    for head, (q, k, v) in enumerate(by_head):
        scores = np.einsum("bqd,bkd->bqk", q, k) / np.sqrt(q.shape[-1])
        scores = scores + offsets[:, head % offsets.shape[1]]
        if causal:
            scores = np.where(np.tri(*scores.shape[1:], dtype=bool), scores, -np.inf)
        sees = (scores > -np.inf).any(-1, keepdims=True)
        gathered.append(sees * np.exp(log_softmax(np.where(sees, scores, 0))) @ v)
    return np.concatenate(gathered, -1) @ own("output_weight") + own("output_bias")


def lstm(own, x, hidden=0, cell=0, *, units, **_):
    hidden = hidden + np.zeros((len(x), units))
    steps = []
    for now in x.swapaxes(0, 1):
        gates = now @ own("weight") + hidden @ own("recurrent_weight") + own("bias")
        i, f, g, o = np.split(gates, 4, -1)
        cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        hidden = sigmoid(o) * np.tanh(cell)
        steps.append(hidden)
    return np.stack(steps, 1)


def rnn(own, x, hidden=0, *, units, activation, **_):
    steps = [hidden + np.zeros((len(x), units))]
    for now in x.swapaxes(0, 1):
        total = now @ own("weight") + steps[-1] @ own("recurrent_weight") + own("bias")
        steps.append(np.tanh(total) if activation == "tanh" else np.maximum(total, 0))
    return np.stack(steps[1:], 1)


def gru(own, x, hidden=0, *, units, **_):
    hidden = hidden + np.zeros((len(x), units))
    steps = []
    for now in x.swapaxes(0, 1):
        xr, xz, xn = np.split(now @ own("weight") + own("bias"), 3, -1)
        hr, hz, hn = np.split(hidden @ own("recurrent_weight") + own("recurrent_bias"), 3, -1)
        z = sigmoid(xz + hz)
        hidden = (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * hidden
        steps.append(hidden)
    return np.stack(steps, 1)


LAYERS = {
    "Formula": lambda own, x, y, **_: own("a") * x**2 - (x > y),  # that of its case
    "WeightOf": lambda own, parameter, **_: parameter.T,
    "Dense": dense,
    "EnsembleDense": ensemble_dense,
    "PiecewiseLinear": piecewise_linear,
    "Conv1D": conv_1d,
    "Conv2D": conv_2d,
    "ConvTranspose2D": conv_transpose_2d,
    "MaxPool2D": lambda own, x, kernel, stride, padding: windows(
        x, kernel, stride or kernel, padding, fill=-np.inf
    ).max((4, 5)),
    "AvgPool2D": lambda own, x, kernel, stride, padding: windows(
        x, kernel, stride or kernel, padding
    ).mean((4, 5)),
    "GlobalAvgPool": lambda own, x, keepdims: x.mean(tuple(range(2, x.ndim)), keepdims=keepdims),
    "GlobalMaxPool": lambda own, x, keepdims: x.max(tuple(range(2, x.ndim)), keepdims=keepdims),
    "BatchNorm": batch_norm,
    "LayerNorm": lambda own, x, eps, **_: standardize(x, -1, eps) * own("weight") + own("bias"),
    "Embedding": lambda own, indices, **_: own("weight")[indices],
    "MultiHeadAttention": attention,
    "LSTM": lstm,
    "RNN": rnn,
    "GRU": gru,
}
