"""A model that can see the steps that it must predict is found, and made causal."""

import numpy as np
import pytest

from gradloom.core import predict
from tests.core.analysis.sketching import Sketch

_random = np.random.default_rng(0)
TOKENS, WALK = _random.integers(0, 5, (40, 7)), _random.normal(size=(40, 7, 2)).cumsum(axis=1)
STATE = "i = Argument(); s = Argument(); state = Argument(); out = Argument();"
STEP = (
    STATE + "t = {}; new = Tanh(Dense(state, units=4) + Gather(s, t)); Output(i + 1); Output(s);"
    "Output(new); Output(Set(out, new, t))"
)
EXTRA = {
    "tokens": TOKENS,
    "now": TOKENS[:, :-1],
    "following": TOKENS[:, 1:],
    "block": "s = Argument(); bad = MultiHeadAttention(s, heads=2); Output(s + bad)",
    "go": f"{STATE} Output(i < Constant(value=6, dtype='int64'))",
    "onwards": STEP.format("i + 0"),
    "back": STEP.format("-i + 5"),
}
MODEL = (
    "e = Embedding(now, count=5, size=4); {}; "
    "scores = Dense(z, units=5); CrossEntropy(scores, following)"
)
SCORES = (
    "s = Dense(e, units=4) @ Transpose(Dense(e, units=4), axes=(0, 2, 1)) / 2;"
    "row = Iota(shape=(6, 6), axis=0); column = Iota(shape=(6, 6), axis=1);"
)
ATTEND = SCORES + "bad = Softmax({}); z = bad @ e"
CONVOLVE = "c = Transpose(e, axes=(0, 2, 1)); bad = {}; z = Transpose(bad, axes=(0, 2, 1))"
LOOP = (
    "t = Transpose(e, axes=(1, 0, 2)); w = While(Constant(value=0, dtype='int64'), t, Slice(t) * 0,"
    "t * 0, body='{}', cond='go'); z = Transpose(Element(w, index=3), axes=(1, 0, 2))"
)
BY_HAND = (
    SCORES + "m = {}; p = Exp(m - Max(s, axes=(2,), keepdims=True)); "
    "bad = Sum(p, axes=(2,), keepdims=True); z = (p / bad) @ e"
)

CURABLE = [
    "bad = MultiHeadAttention(e, heads=2); z = MultiHeadAttention(LayerNorm(bad + e), heads=1)",
    ATTEND.format("s"),
    ATTEND.format("Where(column < row, -1e9, s)"),
    ATTEND.format("s + Where(column < row, float('-inf'), 0)"),
    ATTEND.format("Where(column > row + 1, -1e9, s)"),
    ATTEND.format("Where(column > row, 0, s)"),
    CONVOLVE.format("Conv1D(c, padding=2, dilation=2)"),
    CONVOLVE.format("Conv1D(Pad(c, pads=((0, 0), (0, 0), (1, 1))))"),
    "bad = GRU(SliceRange(e, axis=1, step=-1)); "
    "z = Concat(LSTM(e), SliceRange(bad, axis=1, step=-1), axis=2)",
    "c = Call(e, subgraph='block'); z = Call(c, subgraph='block')",
]
INCURABLE = [
    CONVOLVE.format("Dense(c, units=6)"),
    "bad = Mean(e, axes=(1,), keepdims=True); z = e + bad",
    "bad = Dense(Flatten(e), units=24); z = Reshape(bad, shape=(-1, 6, 4))",
    BY_HAND.format("s + 0"),
    "bad = Mean(e, axes=(1,)); z = GRU(e, bad, units=4)",
    LOOP.format("back"),
]
CAUSAL = [
    "z = Dropout(MultiHeadAttention(LayerNorm(e), heads=2, causal=True))",
    "z = GRU(LSTM(e))",
    "z = RNN(CumSum(e, axis=1), Parameter(shape=(3,)), units=3)",
    "z = BatchNorm(e)",
    "z = MultiHeadAttention(e, Dense(Reshape(Iota(shape=('batch', "
    "6)), shape=(-1, 6, 1)), units=4))",
    ATTEND.format("Where(column > row, -1e9, s)"),
    ATTEND.format("s + Where(column > row, float('-inf'), 0)"),
    ATTEND.format("s - Cast(column > row) * 1e4"),
    ATTEND.format("s + Log(Cast(column < row + 1))"),
    ATTEND.format("Where(Or(column > row, Reshape(Cast(now) < 1, shape=(-1, 1, 6))), -1e9, s)"),
    ATTEND.format("s + Input(shape=(6, 6))"),
    ATTEND.format("s + (Parameter(shape=(6, 6)) + Where(column > row, -1e9, 0))"),
    SCORES + "z = Dropout(Softmax(Where(column > row, -1e9, s))) @ e",
    SCORES + "z = (s * Cast(column < row + 1)) @ e",
    SCORES + "z = (Parameter(shape=(6, 6)) * Cast(column < row + 1)) @ e",
    SCORES
    + "p = Softmax(s) * Cast(column < row + 1); z = p / Sum(p, axes=(2,), keepdims=True) @ e",
    BY_HAND.format("Where(column > row, -1e9, s)"),
    CONVOLVE.format("Conv1D(Pad(c, pads=((0, 0), (0, 0), (2, 0))))"),
    CONVOLVE.format("BatchNorm(SliceRange(Conv1D(c, padding=2), axis=2, stop=-2))"),
    LOOP.format("onwards"),
]


def sketched(code, **data):
    used = {k: v for k, v in EXTRA.items() if not isinstance(v, str) or repr(k) in code}
    return Sketch(code, **used, **data)


def leaks(sketch):
    analysis = sketch.analysis()
    assert not analysis.errors
    return [f for f in analysis.findings if f.code == "future-leak"]


@pytest.mark.parametrize("layers", CURABLE)
def test_after_the_fix_a_step_changes_no_earlier_prediction_but_later_ones(layers):
    sketch = sketched(MODEL.format(layers))
    (finding,) = leaks(sketch)
    assert finding.nodes[0].endswith("bad")
    assert "'following' is 'now' moved on by 1 step," in finding.message
    sketch.graph.apply_fix(finding)
    assert leaks(sketch) == []
    changed = np.where(np.arange(6) == 3, (EXTRA["now"] + 1) % 5, EXTRA["now"])
    first, second = (predict(sketch.graph, {"now": now}) for now in (EXTRA["now"], changed))
    moved = abs(first - second).max(axis=(0, 2))
    assert moved[:3].max() < 1e-6 < 1e-4 < moved[5]


@pytest.mark.parametrize("layers", INCURABLE)
def test_some_leaks_have_no_fix(layers):
    (finding,) = leaks(sketched(MODEL.format(layers)))
    assert finding.fix is None
    assert finding.nodes[0] in ("bad", "w")


@pytest.mark.parametrize("layers", CAUSAL)
def test_causal_models_are_quiet(layers):
    assert leaks(sketched(MODEL.format(layers))) == []


FIRST, REST = (f"SliceRange(tokens, axis=1, {part})" for part in ("stop=-1", "start=1"))
LAYERS = "s = Dense(MultiHeadAttention(Embedding({}, count=5), causal=CAUSAL), units=5);"
NUMBERS = "MeanSquaredError(Dense(MultiHeadAttention(Dense(past), causal=CAUSAL), units=1), later)"


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("code", "data"),
    [
        (LAYERS.format(FIRST) + f"CrossEntropy(s, {REST})", {}),
        (LAYERS.format("tokens") + f"CrossEntropy(SliceRange(s, axis=1, stop=-1), {REST})", {}),
        (
            LAYERS.format("tokens") + f"t = {REST}; l = LogSoftmax(SliceRange(s, axis=1, stop=-1));"
            "Loss(-Sum(l * OneHot(t, classes=5), axes=(2,)) * Cast(Cast(t) > 0))",
            {},
        ),
        (LAYERS.format("now") + "CrossEntropy(Reshape(s, shape=(-1, 5)), Reshape(following))", {}),
        (LAYERS.format("now") + "Loss(-(LogSoftmax(s) * OneHot(following, classes=5)))", {}),
        (LAYERS.format("now") + "MeanSquaredError(s, hots)", {"hots": np.eye(5)[TOKENS[:, 1:]]}),
        (
            LAYERS.format("now") + "CrossEntropy(SliceRange(s, axis=1, start=2), tail)",
            {"tail": TOKENS[:, 3:]},
        ),
        (NUMBERS, {"past": WALK[:, :-2], "later": 3 * WALK[:, 2:, 1:] + 9}),
        (
            NUMBERS,
            {"past": WALK.reshape(1, -1, 2)[:, :30], "later": WALK.reshape(1, -1, 2)[:, 1:31, :1]},
        ),
    ],
)
def test_a_shift_is_found_in_its_usual_forms(code, data, causal):
    assert len(leaks(sketched(code.replace("CAUSAL", str(causal)), **data))) == (not causal)


@pytest.mark.parametrize("causal", [False, True])
def test_a_leak_is_found_while_the_class_axis_is_still_in_doubt(causal):
    layers = f"MultiHeadAttention(Embedding(now, count=5), causal={causal})"
    findings = sketched(f"CrossEntropy(Dense({layers}, units=6), following)").analysis().findings
    assert [f.code for f in findings] == ["ambiguous-axis"] + ["future-leak"] * (not causal)
    assert all(f.fix for f in findings)


RAMP = np.arange(40.0)[:, None, None] + np.arange(7.0)[:, None] * 1e-5


@pytest.mark.parametrize(
    ("code", "data"),
    [
        (NUMBERS, {"past": WALK, "later": WALK[..., :1]}),
        (NUMBERS, {"past": WALK[:, 1:], "later": WALK[:, :-1, :1]}),
        (NUMBERS, {"past": WALK[:, :3], "later": WALK[:, 3:6, :1]}),
        (NUMBERS, {"past": RAMP[:, :-1], "later": RAMP[:, 1:]}),
        (NUMBERS, {"past": RAMP * 0, "later": RAMP * 0}),
        (NUMBERS, {"past": WALK * np.nan, "later": RAMP}),
        (LAYERS.format(REST) + f"CrossEntropy(s, {REST})", {}),
        (LAYERS.format("now") + "CrossEntropy(Mean(s, axes=(1,)), end)", {"end": TOKENS[:, -1]}),
        (
            LAYERS.format("now") + "CrossEntropy(SliceRange(s, axis=1, start=-1), "
            "SliceRange(following, axis=1, start=-1))",
            {},
        ),
        (
            LAYERS.format("tokens") + f"d = GRU(Embedding({FIRST}, count=5), units=5);"
            f"CrossEntropy(d + Mean(s, axes=(1,), keepdims=True), {REST})",
            {},
        ),
    ],
)
def test_other_targets_may_be_predicted_from_all_steps(code, data):
    assert leaks(sketched(code.replace("CAUSAL", "False"), **data)) == []
