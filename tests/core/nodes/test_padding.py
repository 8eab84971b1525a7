"""An Input's padding is left out by every node that mixes steps, here and in the exports."""

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph, GraphError, fit, predict
from gradloom.core.edits.grouping import group
from gradloom.core.exchange.onnx_export import write_onnx
from tests.core.exchange.pytorch_loading import assert_close, load, run, torch

LENGTHS = [6, 3, 4]
TOKENS = np.random.default_rng(0).integers(1, 9, (3, 6)) * (np.arange(6) < np.c_[LENGTHS])


def embedded(steps, padding=0):
    g = ComputeGraph(device="cpu")
    tokens = g.add_node("Input", shape=("batch", steps), dtype="int64", padding=padding, name="x")
    return g, g.add_node("Embedding", tokens, count=9, size=4, name="words")


def everything(steps, padding=0):
    """One model with each way to sum a text up, side by side."""
    g, x = embedded(steps, padding)
    add = g.add_node
    attended = add("MultiHeadAttention", add("LayerNorm", x), heads=2, name="attend")
    attended = add("GELU", add("Add", x, attended, name="residual"), name="bent")
    channels = add("Transpose", x, axes=(0, 2, 1))
    scores = add("MatMul", x, channels)
    weights = add("Softmax", add("Dense", x, units=1), axis=1)
    backwards = add("SliceRange", x, axis=1, step=-1)
    steps_and_cell = add("LSTM", x, units=2, gives_cell=True)
    first = add("SliceRange", x, axis=1, stop=1)
    parts = [
        *(add(name, attended, axes=(1,)) for name in ("Mean", "Max", "Min", "Sum")),
        add("Mean", add("MatMul", add("Softmax", scores), x), axes=(1,)),
        add("Sum", add("Mul", weights, x), axes=(1,)),
        add("GlobalMaxPool", add("Conv1D", channels, filters=2, kernel=3)),
        add("GlobalAvgPool", add("Conv1D", channels, filters=2, kernel=3, padding=1, stride=2)),
        add("Flatten", add("SliceRange", add("GRU", backwards, units=2), axis=1, start=-1)),
        add("Slice", add("Transpose", add("RNN", x, units=2), axes=(1, 0, 2)), index=-1),
        add("Mean", add("Element", steps_and_cell, index=0), axes=(1,)),
        add("Element", steps_and_cell, index=1),
        add("GlobalAvgPool", add("Conv1D", channels, filters=2, kernel=2, padding=1)),
        add("Mean", add("Concat", x, first, backwards, axis=1), axes=(1,)),
    ]
    g.add_output(add("Concat", *parts, axis=1))
    return g


def test_a_padded_row_gets_the_answer_of_its_text_alone():
    alone = predict(everything(3, padding=None), {"x": TOKENS[1:2, :3]})
    assert_close(predict(everything(6), {"x": TOKENS})[1:2], alone)


def test_the_exports_agree_also_inside_a_block_and_on_an_empty_text():
    g, tokens = everything(6), np.vstack([TOKENS, np.zeros((1, 6), int), [[0, 3, 0, 0, 5, 0]]])
    ours = predict(g, {"x": tokens})
    assert np.isfinite(ours).all()
    group(g._document, g._document.graph, [g[name].id for name in ("attend", "residual", "bent")])
    assert_close(run(load(g)[0], tokens), ours)
    (model,) = write_onnx(g._document, "model.onnx").files.values()
    session = pytest.importorskip("onnxruntime").InferenceSession(model)
    assert_close(session.run(None, {session.get_inputs()[0].name: tokens})[0], ours)


@pytest.mark.parametrize("labels_are_padded", [False, True])
def test_a_step_of_training_is_that_of_pytorchs_masks(labels_are_padded):
    g, x = embedded(6)
    attended = g.add_node("MultiHeadAttention", x, heads=2, name="attend")
    logits = g.add_node("LSTM", attended, units=3, name="read")
    padding = -100 if labels_are_padded else None
    target = g.add_node("Input", shape=("batch", 6), dtype="int64", padding=padding, name="y")
    options = {"class_weights": [1, 2, 3]} if labels_are_padded else {}
    g.add_node("CrossEntropy", logits, target, label_smoothing=0.1, **options)
    g.add_output(logits)
    model, rnn = load(g)[0], torch.nn.utils.rnn
    tokens, labels = torch.tensor(TOKENS), np.where(TOKENS > 0, TOKENS % 3, -100)
    vectors = model.words(tokens)
    gathered = model.attend(vectors, vectors, vectors, key_padding_mask=tokens == 0)[0]
    packed = model.read(rnn.pack_padded_sequence(gathered, LENGTHS, True, False))[0]
    loss = torch.nn.functional.cross_entropy(
        rnn.pad_packed_sequence(packed, True)[0].flatten(0, 1),
        torch.tensor(labels).flatten(),
        torch.tensor([1.0, 2, 3]) if labels_are_padded else None,
        label_smoothing=0.1,
    )
    loss.backward()
    labels = labels if labels_are_padded else labels.clip(0)
    assert_close(run(model.loss, TOKENS, labels), loss.item())
    fit(g, {"x": TOKENS, "y": labels}, optimizer=SGD(1), batch_size=3, epochs=1)
    assert_close(g["words.weight"].value, (model.words.weight - model.words.weight.grad).detach())


def test_a_padding_needs_tokens():
    g = ComputeGraph(device="cpu")
    g.add_output(g.add_node("Input", shape=("batch", 3), padding=0, name="x"))
    with pytest.raises(GraphError, match="only suits whole numbers"):
        predict(g, {"x": np.zeros((1, 3), "f")})
