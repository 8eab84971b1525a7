"""A false alarm is as bad as a miss: sound code stays quiet, and its broken twin does not."""

import pytest

from tests.core.analysis.sketching import Sketch

ROW = "axes=(-1,), keepdims=True"
SHIFTED = f"z = h - Max(h, {ROW}); e = Exp(z)"
CENTRED = f"c = h - Mean(h, {ROW}); v = Mean(Square(c), {ROW})"
GAUSSIAN = "s = Dense(x, units=3)"
SCORES = (
    "q = Dense(series, units=4); k = Dense(series, units=4, bias=False);"
    "s = q @ Transpose(k, axes=(0, 2, 1)) / 2;"
    "later = Iota(shape=(5, 5), axis=1) > Iota(shape=(5, 5), axis=0)"
)

SOUND = {
    "stable softmax": f"{SHIFTED}; MeanSquaredError(e / Sum(e, {ROW}), hot)",
    "softmax with a detached peak": (
        f"e = Exp(h - Detach(Max(h, {ROW}))); MeanSquaredError(e / Sum(e, {ROW}), hot)"
    ),
    "softmax by reciprocal": f"{SHIFTED}; MeanSquaredError(e * (1 / Sum(e, {ROW})), hot)",
    "naive softmax": f"e = Exp(h); MeanSquaredError(e / Sum(e, {ROW}), hot)",
    "log softmax": f"{SHIFTED}; Loss(-(hot * (z - Log(Sum(e, {ROW})))))",
    "logsumexp": f"m = Max(h, {ROW}); Loss(m + Log(Sum(Exp(h - m), {ROW})) - Sum(h * hot, {ROW}))",
    "logsumexp by negation": f"m = Max(h, {ROW}); Loss(m + Log(Sum(Exp(h + -m), {ROW})))",
    "log mean exp": f"{SHIFTED}; Loss(Log(Mean(e, {ROW})) - z * hot)",
    "softmax with a temperature": f"Loss(Log(Sum(Exp((h - Max(h, {ROW})) / 2), {ROW})))",
    "softplus": "Loss(Log(Exp(h) + 1))",
    "stable softplus": "Loss(ReLU(h) - h * hot + Log1p(Exp(-Abs(h))))",
    "sigmoid": "MeanSquaredError(1 / (1 + Exp(-h)), hot)",
    "sigmoid as a ratio": "e = Exp(h); BinaryCrossEntropy(e / (1 + e), hot)",
    "tanh": "a = Exp(h); b = Exp(-h); MeanSquaredError((a - b) / (a + b), y)",
    "softsign": "MeanSquaredError(h / (Abs(h) + 1), y)",
    "mish": "MeanSquaredError(h * Tanh(Softplus(h)), y)",
    "elu": "MeanSquaredError(Where(h > 0, h, Exp(Minimum(h, 0)) - 1), y)",
    "log after adding": "Loss(-(hot * Log(Softmax(h) + 1e-4)))",
    "log after a clip": "Loss(-(hot * Log(Clip(Softmax(h), min=1e-4))))",
    "log after a maximum": "Loss(-(hot * Log(Maximum(Softmax(h), 1e-4))))",
    "clipped binary loss": (
        "p = Clip(Sigmoid(h), min=1e-3, max=0.999); Loss(-(hot * Log(p) + (1 - hot) * Log(1 - p)))"
    ),
    "padded binary loss": (
        "p = Sigmoid(h); Loss(-(hot * Log(p + 1e-4) + (1 - hot) * Log(1 - p + 1e-4)))"
    ),
    "focal loss": "l = LogSoftmax(h); Loss(-(hot * (1 - Exp(l)) ** 2 * l))",
    "probabilities from logs": "BinaryCrossEntropy(Exp(LogSoftmax(h)), hot)",
    "rescaled tanh": "BinaryCrossEntropy(Tanh(h) * 0.5 + 0.5, hot)",
    "mean probability": f"BinaryCrossEntropy(Mean(Sigmoid(h), {ROW}), Mean(hot * y * y, {ROW}))",
    "hard sigmoid": "BinaryCrossEntropy(HardSigmoid(h), hot)",
    "layer norm": f"{CENTRED}; MeanSquaredError(c / Sqrt(v + 1e-5), y)",
    "layer norm by rsqrt": f"{CENTRED}; MeanSquaredError(c * Rsqrt(v + 1e-5), y)",
    "layer norm by power": f"{CENTRED}; MeanSquaredError(c * (v + 1e-5) ** -0.5, y)",
    "rms norm": f"MeanSquaredError(h * Rsqrt(Mean(h ** 2, {ROW}) + 1e-5), y)",
    "gaussian by log variance": f"{GAUSSIAN}; Loss(s + Square(h - y) / Exp(s))",
    "gaussian by softplus": (
        f"{GAUSSIAN}; d = Softplus(s) + 1e-2; Loss(Log(d) + Square((h - y) / d))"
    ),
    "gaussian by variance": (
        f"{GAUSSIAN}; v = Square(Exp(s)); Loss(Log(v * 6.28) + Square(h - y) / (2 * v))"
    ),
    "deviation from variance": f"{GAUSSIAN}; Loss(Square(h + Sqrt(Exp(s)) * RandomNormal(h) - y))",
    "kl to the normal": f"{GAUSSIAN}; Loss(Exp(s) + h * h - 1 - s)",
    "kl between classes": "p = Softmax(y); Loss(p * (Log(p) - LogSoftmax(h)))",
    "entropy": "Loss(Softmax(h) * LogSoftmax(h))",
    "poisson": "r = Exp(h); Loss(r - hot * Log(r))",
    "attention masked by where": f"{SCORES}; Loss(Square(Softmax(Where(later, -1e4, s)) @ series))",
    "attention masked by infinity": (
        f"{SCORES}; Loss(Square(Softmax(Where(later, float('-inf'), s)) @ series))"
    ),
    "attention masked by adding": (
        f"{SCORES}; Loss(Square(Softmax(s + Where(later, -1e4, 0)) @ series))"
    ),
    "cosine similarity": f"Loss(-(h * y / Sqrt(Sum(h * h, {ROW}) + 1e-4)))",
    "cosine with a floor": f"Loss(-(h * y / Sqrt(Maximum(Sum(h * h, {ROW}), 1e-4))))",
    "cosine of data": f"Loss(-(h * y / (Sqrt(Sum(y * y, {ROW})) + 1e-4)))",
    "straight-through rounding": "MeanSquaredError(h + Detach(Round(h) - h), y)",
    "straight-through choice": (
        "p = Softmax(h); MeanSquaredError(OneHot(ArgMax(p), classes=3) - Detach(p) + p, hot)"
    ),
    "straight-through in a plain loss": "Loss(h + Detach(Sign(h) - h))",
    "straight-through on one number": "m = Mean(Square(h)); Loss(m + Detach(Round(m) - m))",
    "straight-through, spelt out": "p = Softmax(h); Loss((Round(p) - Detach(p) + p) * y)",
    "detached target": "MeanSquaredError(h, Detach(Dense(x, units=3, trainable=False) + h))",
    "detached baseline": "Loss(-(LogSoftmax(h) * (y - Detach(h))))",
    "double where": "ok = h > 0; MeanSquaredError(Where(ok, Sqrt(Where(ok, h, 1)), h), y)",
    "guarded division": "MeanSquaredError(y / Where(Abs(h) > 1e-2, h, 1), y)",
    "division by what is not 0": "MeanSquaredError(y / Where(Equal(h, 0), 1, h), y)",
    "guarded log of data": "MeanSquaredError(h, Where(y > 0, Log(y), 0))",
    "guarded log times weights": "Loss(h * Where(hot > 0, hot * Log(hot), 0))",
    "clipped log of data": "MeanSquaredError(h, Clip(Log(hot), min=-9))",
    "huber": "d = Abs(h - y); Loss(Where(d < 1, 0.5 * d * d, d - 0.5))",
    "pseudo-huber": "Loss(Sqrt(1 + Square(h - y)) - 1)",
    "halved square": "d = h - y; Loss(Log(1 + 0.5 * d * d))",
    "square written twice": "Loss(Sqrt((h - y) * (h - y) + 1e-4))",
    "log of a share": "Loss(Dense(Log(positive / (positive + 1))))",
    "hinge": "Loss(ReLU(1 - h * y))",
    "dice": "p = Sigmoid(h); Loss(1 - (2 * Sum(p * hot) + 1) / (Sum(p) + Sum(hot) + 1))",
    "weight decay": "w = Parameter(shape=(4, 3)); Loss(Square(x @ w - y) + Sum(w * w) * 0.01)",
    "scaled pixels": "MeanSquaredError(Dense(pixels / 255, units=3), y)",
    "pixels over their peak": "MeanSquaredError(Dense(pixels / Max(pixels), units=3), y)",
    "a mask by its log": "MeanSquaredError(Softmax(h + Log(hot)), hot)",
    "logged pixels": "MeanSquaredError(Dense(Log1p(pixels), units=3), y)",
    "normalised pixels": "MeanSquaredError(Dense(BatchNorm(pixels), units=3), y)",
    "standardised pixels": (
        "c = pixels - Mean(pixels, axes=(0,));"
        "MeanSquaredError(Dense(c / Sqrt(Mean(c * c, axes=(0,)) + 1e-3), units=3), y)"
    ),
    "pixels scaled by column": "MeanSquaredError(Dense(pixels / [255, 200, 250, 255], units=3), y)",
    "pixels scaled by their range": (
        "low = Min(pixels); MeanSquaredError(Dense((pixels - low) / (Max(pixels) - low + 1e-3), "
        "units=3), y)"
    ),
    "relative error": "Loss(Abs(Dense(x, units=4) - positive) / positive)",
    "fractional power": "Loss((Abs(h - y) + 1e-3) ** 0.5)",
    "power above 1": "Loss(Abs(h - y) ** 1.5)",
    "learned power of data": "Loss(positive ** Parameter(shape=(4,)))",
    "gumbel softmax": "MeanSquaredError(Softmax((h + RandomNormal(h)) / 0.5), hot)",
    "learned temperature": "CrossEntropy(h / Exp(Parameter(shape=(1,))), labels)",
    "class weights": "CrossEntropy(h, labels, class_weights=[1, 0, 2])",
    "zero-started last layer": "CrossEntropy(Dense(Tanh(h), units=3, init='zeros'), labels)",
    "pairwise distances": "a = Dense(x, units=1); Loss(Square(a - Transpose(a, axes=(1, 0))))",
}

BROKEN = {
    "log of a stable softmax": (f"{SHIFTED}; bad = Log(e / Sum(e, {ROW})); Loss(bad)", "domain"),
    "log of a naive softmax": (f"e = Exp(h); bad = Log(e / Sum(e, {ROW})); Loss(bad)", "domain"),
    "log of a hand-built sigmoid": ("bad = Log(1 / (1 + Exp(-h))); Loss(bad)", "domain"),
    "log of a ratio": ("e = Exp(h); bad = Log(e / (1 + e)); Loss(bad)", "domain"),
    "a peak along the wrong axis": (
        f"bad = Log(Sum(Softmax(Dense(series), axis=1), {ROW})); Loss(bad)",
        "domain",
    ),
    "padding lost to rounding": ("bad = Log(1 - (Sigmoid(h) - 1e-9)); Loss(bad)", "domain"),
    "padding on the wrong side": ("bad = Log(Softmax(h)); Loss(bad + 1e-7)", "domain"),
    "a clip at 0": ("bad = Log(Clip(h, min=0)); Loss(bad)", "domain"),
    "a padded signed value": ("bad = Log(h + 1e-7); Loss(bad)", "domain"),
    "layer norm without eps": (f"{CENTRED}; bad = c / Sqrt(v); Loss(bad * y)", "domain"),
    "built-in norm without eps": ("bad = LayerNorm(h, eps=0); Loss(bad * y)", "domain"),
    "variance from moments": (
        f"bad = Sqrt(Mean(h * h, {ROW}) - Square(Mean(h, {ROW}))); Loss(bad)",
        "domain",
    ),
    "a raw deviation": (f"{GAUSSIAN}; bad = Square(h - y) / s; Loss(bad)", "domain"),
    "a fractional power": ("bad = h ** 0.5; Loss(bad)", "domain"),
    "a reciprocal root": ("bad = Rsqrt(ReLU(h)); Loss(bad)", "domain"),
    "scores as probabilities": ("bad = BinaryCrossEntropy(h, hot)", "domain"),
    "the wrong branch": ("bad = Log(h); Loss(Where(h > 0, h, bad))", "domain"),
    "the wrong condition": ("bad = Log(h); Loss(Where(y > 0, bad, h))", "domain"),
    "a norm": (f"bad = Sqrt(Sum(Square(h - y), {ROW})); Loss(bad)", "gradient"),
    "eps after the root": (f"{CENTRED}; bad = Sqrt(v); Loss(y * c / (bad + 1e-5))", "gradient"),
    "a single where on a log": ("bad = Log(ReLU(h)); Loss(Where(h > 0, bad, h))", "gradient"),
    "a single where on a division": ("bad = y / h; Loss(Where(Abs(h) > 0.1, bad, h))", "gradient"),
    "a clip after the log": ("bad = Log(Softmax(h)); Loss(Clip(bad, min=-100))", "gradient"),
    "a small power": ("bad = Abs(h) ** 0.5; Loss(bad)", "gradient"),
}

LAYERS = [
    *(f"{name}(h)" for name in ("ReLU", "Sigmoid", "Tanh", "Softplus", "GELU", "Swish", "ELU")),
    *(f"{name}(h)" for name in ("LeakyReLU", "HardSigmoid", "HardSwish", "Softmax", "LogSoftmax")),
    *(f"{name}(h)" for name in ("Dropout", "BatchNorm", "LayerNorm", "RandomNormal(h) * Sin")),
    *(f"{name}(Dense(series))" for name in ("LSTM", "GRU", "MultiHeadAttention")),
    *(f"{name}(Conv2D(image))" for name in ("MaxPool2D", "AvgPool2D")),
    "Conv1D(series)",
    "RNN(series, h, units=3)",
    "Element(LSTM(series, h, h, units=3, gives_cell=True), index=1)",
    "TopK(CumSum(h * RandomUniform(h)), k=2)",
    "GatherND(h, ArgTopK(h), batch_axes=1)",
    "Resize(Resize(Conv2D(image), mode='cubic'), image, scale=1)",
    "ConvTranspose2D(image)",
    *(f"{name}(Conv2D(image))" for name in ("GlobalAvgPool", "GlobalMaxPool", "BatchNorm")),
    *(f"Pad(h, mode='{mode}')" for mode in ("constant", "reflect", "edge", "wrap")),
    "MultiHeadAttention(Dense(series), causal=True)",
    "Embedding(labels, count=3)",
    "Gather(h, Constant(value=[-1, 0], dtype='int64'), axis=1)",
    "Set(h, Slice(y), Constant(value=[0], dtype='int64'))",
]
LOSSES = [
    "CrossEntropy(h, labels)",
    "CrossEntropy(LogSoftmax(h), labels)",
    "MeanAbsoluteError(h, y)",
    "BinaryCrossEntropy(Sigmoid(h), hot)",
    "BinaryCrossEntropy(Softmax(h), hot)",
    "BinaryCrossEntropyWithLogits(h, hot)",
]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("name", SOUND)
def test_sound_hand_built_code_is_quiet(name, dtype):
    sketch = Sketch(SOUND[name], dtype)
    assert sketch.alarms() == sketch.alarms(inference=True) == []


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("code", [*(f"Loss(Square({layer}))" for layer in LAYERS), *LOSSES])
def test_built_in_nodes_are_quiet_with_data_and_without(code, dtype):
    sketch = Sketch(code, dtype)
    for data in (sketch.data, {}):
        sketch.data = data
        assert sketch.alarms() == sketch.alarms(inference=True) == []
        assert not any("overflow" in line for line in sketch.summary())


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_twin_gets_one_warning_on_its_culprit(name, dtype):
    code, kind = BROKEN[name]
    expected = {"domain": "numeric-domain", "gradient": "unstable-gradient"}[kind]
    alarms = [line for line in Sketch(code, dtype).summary() if not line.startswith("info")]
    assert alarms == [f"warning {expected} bad"]
