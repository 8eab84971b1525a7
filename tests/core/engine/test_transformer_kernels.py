"""Attention, LayerNorm, softmax and cross-entropy, each against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gradloom.core.engine.devices import cpu_engine
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.differentiate import backpropagate
from gradloom.core.ir.primitives.attention import MAX_HEAD_SIZE, Attention
from gradloom.core.ir.primitives.layer_norm import LayerNorm
from gradloom.core.ir.primitives.softmax import CrossEntropy, ScoredCrossEntropy, Softmax

FEW = settings(max_examples=25)


def drawn(*shapes, dtype=np.float32):
    generator = np.random.default_rng(0)
    return [generator.normal(size=shape).astype(dtype) for shape in shapes]


def run(build, upstream, *arrays, fuses=True):
    """The results of `build`, and then the gradient of each float operand through the first."""
    b, engine = CaseBuilder(large=False), cpu_engine()
    b.fuses = fuses
    seed, *operands = (b.read(b.holding(array)) for array in (upstream, *arrays))
    results = build(b, *operands)
    floats = [operand for operand in operands if operand.type.may_be_float]
    gradients = backpropagate(b, list(b.ops), [(results[0], seed)], floats)
    for variable, array in b.arrays.items():
        engine.write(variable, array)
    executable = engine.load(b.finish(dict(enumerate([*results, *map(gradients.get, floats)]))))
    executable.run()
    return list(executable.outputs().values())


def assert_close(found, expected, tolerance=1e-5):
    for ours, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, exact, atol=tolerance * max(abs(exact).max(), 1), rtol=0)


def softmax(x):
    terms = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def attend(causal):
    return lambda b, *operands: b.composite(Attention(causal), *operands)[:1]


def exact_attention(causal, *arrays):
    upstream, q, k, v = map(np.float64, arrays)
    scale = q.shape[-1] ** -0.5
    is_seen = np.tri(q.shape[2], k.shape[2], dtype=bool) | (not causal)
    p = softmax(np.where(is_seen, q @ k.swapaxes(2, 3) * scale, -np.inf))
    of_p = upstream @ v.swapaxes(2, 3)
    of_scores = p * (of_p - (of_p * p).sum(-1, keepdims=True)) * scale
    return p @ v, of_scores @ k, of_scores.swapaxes(2, 3) @ q, p.swapaxes(2, 3) @ upstream


@FEW
@given(st.integers(1, 3), *[st.integers(1, 150)] * 2, st.integers(1, 70), st.booleans())
@example(1, 300, 290, 9, True)  # several groups of queries, and splits of the keys
@example(1, 70, 400, 3, True)  # keys, and a whole split, that no query sees
@example(1, 40, 9, MAX_HEAD_SIZE, False)
def test_attention(heads, queries, keys, size, causal):
    arrays = drawn(*[(2, heads, length, size) for length in (queries, queries, keys, keys)])
    assert_close(run(attend(causal), *arrays), exact_attention(causal, *arrays))


@pytest.mark.parametrize("size", [25, MAX_HEAD_SIZE + 1])
def test_attention_to_one_projection(size):
    upstream, projected = drawn((2, 2, 37, size), (2, 37, 6, size))
    found = run(lambda b, x: attend(True)(b, b.move_axis(x, 2, 1)), upstream, projected)
    out, *gradients = exact_attention(True, upstream, *np.split(projected.swapaxes(1, 2), 3, 1))
    assert_close(found, [out, np.concatenate(gradients, 1).swapaxes(1, 2)])


def test_attention_with_huge_scores_picks_one_value():
    upstream, q, k, v = drawn(*[(1, 1, 130, 8)] * 4)
    out, *_, of_values = run(attend(False), upstream, q * 1e6, k * 1e6, v)
    exact, *_, exact_of_values = exact_attention(False, upstream, q * 1e6, k * 1e6, v)
    assert_close([out, of_values], [exact, exact_of_values])


@pytest.mark.parametrize("spoilt", range(4), ids=["upstream", "query", "key", "value"])
def test_a_nan_in_attention_shows_but_goes_no_further_than_by_definition(spoilt):
    arrays = drawn(*[(2, 2, 70, 5)] * 4)
    arrays[spoilt][0, 1, 40, 2] = np.nan
    fused, defined = (run(attend(True), *arrays, fuses=fuses) for fuses in (True, False))
    for ours, plain in zip(fused, defined, strict=True):
        assert np.isnan(ours).any() == np.isnan(plain).any()
        np.testing.assert_allclose(ours[~np.isnan(plain)], plain[~np.isnan(plain)], atol=1e-5)


def test_threads_change_no_bit(monkeypatch):
    def both(b, x, weight):
        normed = b.composite(LayerNorm(1e-5), x, weight, weight)[0]
        return attend(True)(b, normed)

    arrays, found = drawn((1, 2, 300, 20), (1, 6, 300, 20), 20), []
    for threads in "13":
        monkeypatch.setenv("GRADLOOM_THREADS", threads)
        found.append([array.tobytes() for array in run(both, *arrays)])
    assert found[0] == found[1]


@FEW
@given(st.integers(1, 70), st.integers(1, 150), st.sampled_from([0, 1e6]))
@example(20_000, 3, 0)
def test_layer_norm_also_where_the_mean_dwarfs_the_spread(rows, width, mean):
    upstream, x, weight, bias = drawn((rows, width), (rows, width), width, width)
    x += np.float32(mean)
    found = run(lambda b, *o: b.composite(LayerNorm(1e-3), *o)[:1], upstream, x, weight, bias)
    x, upstream = x.astype(np.float64), upstream.astype(np.float64)
    spread = np.sqrt(x.var(1, keepdims=True) + 1e-3)
    standard, weighted = (x - x.mean(1, keepdims=True)) / spread, upstream * weight
    moment = (weighted * standard).mean(1, keepdims=True)
    of_x = (weighted - weighted.mean(1, keepdims=True) - standard * moment) / spread
    sums = (upstream * standard).sum(0), upstream.sum(0)
    assert_close(found, [standard * weight + bias, of_x, *sums])


@FEW
@given(st.integers(1, 5), st.integers(1, 70), st.booleans())
@example(2, 50_021, False)
def test_softmax(rows, width, log):
    upstream, logits = drawn((rows, width), (rows, width))
    logits = 1000 + 5 * logits
    found, p = run(lambda b, x: [b.emit(Softmax(log), x)], upstream, logits), softmax(logits)
    if log:
        assert_close(found, [np.log(p), upstream - p * upstream.sum(1, keepdims=True)])
    else:
        assert_close(found, [p, p * (upstream - (upstream * p).sum(1, keepdims=True))])


def test_a_softmax_reaches_the_denormals():
    logits = np.float32([0, -80, -90, -100, -110, -np.inf])
    found, _ = run(lambda b, x: [b.emit(Softmax(), x)], np.zeros(6, np.float32), logits)
    np.testing.assert_allclose(found, softmax(logits), rtol=1e-6, atol=2e-45)


@FEW
@given(st.integers(1, 40), st.integers(1, 40))
@example(3, 50_021)
def test_cross_entropy_and_its_hits_among_ties(rows, classes):
    upstream, logits = drawn(rows, (rows, classes))
    logits, labels = np.round(logits) + 1e4, np.arange(rows) * 7 % classes
    losses, _, hits, gradient = run(
        lambda b, *o: b.composite(ScoredCrossEntropy(), *o), upstream, logits, labels
    )
    p, is_label = softmax(logits), labels[:, None] == np.arange(classes)
    assert_close([losses, gradient], [-np.log(p[is_label]), (p - is_label) * upstream[:, None]])
    assert hits.tolist() == (logits.argmax(1) == labels).tolist()
    plain = run(lambda b, *o: [b.emit(CrossEntropy(), *o)], upstream, logits, labels)
    assert_close(plain, [losses, gradient], tolerance=0)
