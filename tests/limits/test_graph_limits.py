"""A small graph file that asks for too much is refused by name, whichever way it comes in."""

from unittest.mock import patch

import pytest

from gradloom.core import ComputeGraph
from gradloom.core.exchange.files import detect_format
from tests.limits.entry_points import ENTRY_POINTS, through
from tests.limits.graph_files import (
    NEVER,
    TABLE,
    fitted,
    model,
    node,
    scaling,
    subgraph,
    text_of,
    tower,
    write,
)

HUGE, LARGEST = 10**12, 2**63 - 1
RUNNING = {"step", "fit", "train", "predict"}
JUDGING = {"analyze", "window", "check"}
LOWERING = RUNNING | JUDGING | {"summary", "onnx", "pytorch"}

INDICES = node("indices", "Constant", value=[0, 1], dtype="int64")
IMAGE = node("image", "Reshape", "x", shape=[-1, 1, 1, 2])
TANH = subgraph("tanh", node("tanh", "Tanh", "in"))


def doubling(kind, count, first="x", **settings):
    names = [first, *(f"twice {n}" for n in range(count))]
    return [node(names[n + 1], kind, names[n], names[n], **settings) for n in range(count)]


def loop(max_iterations, cond=NEVER):
    big = node(
        "big", "While", "layer", body="tanh", cond=cond["name"], max_iterations=max_iterations
    )
    return model(big, subgraphs=[cond, TANH])


def with_bottom(sections, *nodes):
    """A tower whose lowest subgraph holds these nodes."""
    sections["subgraphs"][1] = subgraph("level 0", *nodes)
    return sections


def tensor(shape, *numbers):
    return {"dtype": "float64", "shape": shape, "numbers": numbers}


def curves(step, shape):
    return {"step": step, "series": {"epoch": dict.fromkeys(["steps", "values"], tensor(shape, 1))}}


def said_everywhere(path, entries=tuple(ENTRY_POINTS)):
    return {entry: through(entry, path) for entry in entries}


UNOPENABLE = {
    "tensor": (model(values=[{"node": "x", "tensor": tensor([HUGE, HUGE], 1)}]), "but 1 are given"),
    "tensor's rank": (model(values=[{"node": "x", "tensor": tensor([1] * 9, 1)}]), "<= 8"),
    "shape's rank": (model(node("big", "Parameter", shape=[1] * 9)), "limit of 8 axes"),
    "curve": (model(curves=curves(9, [HUGE])), "but 1 are given"),
    "port": (model(edges=[{"source": "x", "target": "sum", "port": HUGE}]), "ports 0 to 1"),
    "id": (model(node("big", "Tanh", "x") | {"id": 2**53}), "limit is 9,007,199,254,740,992"),
    "preprocessing": (model(preprocessing=fitted(scaling("a", shape=[2**62]))), "2**53"),
    "shift": (model(data=TABLE | {"augmentation": {"shift": HUGE}}), "from 0 to 1,024"),
    "network": (model(data=TABLE | {"path": "//host/share/rows.csv"}), "on a network"),
    "deep JSON": (b'{"format": "gradloom", "version": 1, "x": ' + b"[" * 10**5, "limit is 32"),
}
TOO_BIG_FOR_MEMORY = {
    "Parameter": [node("big", "Parameter", shape=[10**6, 10**6])],
    "Dense": [node("big", "Dense", "x", units=HUGE)],
    "Iota": [node("big", "Iota", shape=[HUGE])],
    "Constant": [INDICES, node("big", "BroadcastInDim", "indices", shape=[2, HUGE])],
    "OneHot": [INDICES, node("big", "OneHot", "indices", classes=HUGE)],
    "Pad": [node("big", "Pad", "x", pads=[[0, 0], [HUGE, HUGE]])],
    "Embedding": [INDICES, node("big", "Embedding", "indices", count=HUGE)],
    "LSTM": [
        node("steps", "BroadcastInDim", "layer", shape=["batch", 10**10, 1], axes=[0, 2]),
        node("big", "LSTM", "steps"),
    ],
}
TOO_BIG_ANYWHERE = {
    "Input": (model(node("big", "Input", shape=[HUGE, HUGE])), "memory"),
    "empty Parameter": (model(node("big", "Parameter", shape=[0, LARGEST, LARGEST])), "2**53"),
    "Concats": (model(*doubling("Concat", 70, axis=1)), "limit is 2**53 elements"),
    "stride": (model(IMAGE, node("big", "ConvTranspose2D", "image", stride=2**30)), "of 65,536"),
    "pool": (model(IMAGE, node("big", "MaxPool2D", "image", kernel=2**16, padding=2**15)), "1,024"),
    "rank": (
        model(node("i", "Iota", shape=[1] * 8, dtype="int64"), node("big", "OneHot", "i")),
        "the limit is 8",
    ),
    "Calls": (tower(30, 2), "limit of 100,000 nodes"),
    "Whiles": (tower(30, 2, "While"), "limit of 100,000 nodes"),
    "Tuples": (model(*doubling("Tuple", 60)), "limit of 1024 tensors"),
    "nesting": (tower(33, 1), "limit of 32 deep"),
}
HARMLESS = {
    "batch size": model(training={"batch_size": LARGEST, "warmup_steps": LARGEST}),
    "long history": model(curves=curves(2**53, [1]), progress={"step": 2**53, "epoch": 2**53}),
    "tower in a run": model(runs=[{"id": 1, "name": "first", **tower(30, 2)}]),
}


def assert_said(said, entries, words):
    assert {entry: said[entry] for entry in entries if words not in said[entry]} == {}


@pytest.mark.parametrize("case", UNOPENABLE)
def test_a_file_beyond_a_limit_of_the_format_does_not_open(capped, tmp_path, case):
    contents, words = UNOPENABLE[case]
    assert_said(capped(said_everywhere, write(tmp_path, contents)), ENTRY_POINTS, words)


@pytest.mark.parametrize(
    ("size", "words"), [(2**31 + 1, "at most 2.0 GB"), (2**30, "Reading it needs 4.0 GB of memory")]
)
def test_a_file_too_large_is_not_read(capped, tmp_path, size, words):
    with (path := write(tmp_path, model())).open("ab") as sparse:
        sparse.truncate(size)
    assert_said(capped(said_everywhere, path), ENTRY_POINTS, words)


def test_more_nodes_than_the_limit_do_not_open(capped, tmp_path):
    path = write(tmp_path, {"nodes": [{"name": "a", "type": "ReLU"}] * 100_001})
    assert "at most 100,000" in capped(through, "load", path)


@pytest.mark.parametrize("case", TOO_BIG_FOR_MEMORY)
def test_what_does_not_fit_memory_is_warned_of_and_not_run(capped, tmp_path, case):
    nodes = [*TOO_BIG_FOR_MEMORY[case], node("floats", "Cast", "big")]
    said = capped(said_everywhere, write(tmp_path, model(*nodes)))
    assert_said(said, JUDGING | RUNNING, "of memory, but only")
    assert_said(said, JUDGING, "'big'")
    assert "not enough free memory" not in said["onnx"] + said["pytorch"]  # which names nothing


@pytest.mark.parametrize("case", TOO_BIG_ANYWHERE)
def test_a_graph_beyond_a_limit_opens_with_an_error(capped, tmp_path, case):
    contents, words = TOO_BIG_ANYWHERE[case]
    said = capped(said_everywhere, write(tmp_path, contents))
    assert_said(said, LOWERING, words)
    assert said["load"] == said["save"] == ""


@pytest.mark.parametrize("case", HARMLESS)
def test_large_numbers_that_take_no_memory_do_no_harm(capped, tmp_path, case):
    said = capped(said_everywhere, write(tmp_path, HARMLESS[case]))
    assert "Trained" in said["train"]
    # That history claims training, but has no weights to show for it.
    assert ("untrained weights" if case == "long history" else "40,") in said["predict"]


def test_an_input_of_negative_length_is_not_filled(capped, tmp_path):
    path = write(tmp_path, model(node("big", "Input", shape=[-1, 0])))
    assert_said(capped(said_everywhere, path), LOWERING - {"summary"}, "below 0")


def test_a_loop_reserves_its_iterations_only_for_gradients(capped, tmp_path):
    said = capped(said_everywhere, write(tmp_path, loop(HUGE)))
    assert_said(said, RUNNING - {"predict"}, "largest tensors belong to 'big'")
    assert "40," in said["predict"]


def test_an_endless_loop_stops_at_its_max_iterations(capped, tmp_path):
    always = subgraph("always", node("yes", "Constant", value=True, dtype="bool"))
    said = capped(said_everywhere, write(tmp_path, loop(50, always)))
    assert_said(said, RUNNING, "max_iterations of 50")


@pytest.mark.parametrize(("scopes", "words"), [(31, "Wrote"), (32, "loops only 31 deep")])
def test_loops_are_exported_as_deep_as_onnx_holds_them(capped, tmp_path, scopes, words):
    assert words in capped(through, "onnx", write(tmp_path, tower(scopes, 1, "While")))


def test_loops_in_conditions_do_not_double_an_export_without_end(capped, tmp_path):
    def looping(name, parent, scope):
        return node(name, "While", parent, body="tanh", cond=f"test {scope}", max_iterations=2)

    verdict = node("mean", "Mean", "inner"), node("differs", "NotEqual", "mean", "mean")
    tests = [subgraph(f"test {n + 1}", looping("inner", "in", n), *verdict) for n in range(25)]
    deep = model(looping("big", "layer", 25), subgraphs=[TANH, NEVER | {"name": "test 0"}, *tests])
    assert "in conditions only 4 deep" in capped(through, "onnx", write(tmp_path, deep))


def test_preprocessing_too_wide_is_not_applied(capped, tmp_path):
    wide = fitted(scaling("a", shape=[HUGE]))
    said = capped(said_everywhere, write(tmp_path, model(preprocessing=wide)))
    assert_said(said, {"onnx"}, "of memory, but only")
    assert_said(said, {"predict"}, f"the model takes ({HUGE},)")


def test_weights_that_fit_singly_but_not_together_are_not_drawn(capped, tmp_path):
    many = with_bottom(tower(9, 2), node("dense", "Dense", "in", units=1400))
    entries = RUNNING | {"onnx", "pytorch"}
    said = capped(said_everywhere, write(tmp_path, many), entries)
    assert_said(said, entries, "Holding the weights needs 1.9 GB")


def step_with_a_low_limit(path):
    with patch("gradloom.core.lowering.budget.MAX_NODES", 2000):
        return through("step", path)


def test_tuples_cannot_multiply_a_graph_that_is_within_the_limit(capped, tmp_path):
    tuples = with_bottom(tower(6, 2), *doubling("Tuple", 10, "in"), node("tanh", "Tanh", "in"))
    assert "counting the members of tuples" in capped(
        step_with_a_low_limit, write(tmp_path, tuples)
    )


def look_up_a_slip(path):
    return "big/" + "run 0/" * 31 + "slip" in ComputeGraph.load(path)


def test_a_wrong_name_deep_down_is_missed_at_once(capped, tmp_path):
    assert capped(look_up_a_slip, write(tmp_path, tower(32, 1))) is False


def test_a_file_from_windows_means_the_same(capped, tmp_path):
    sections = model(node("größe", "Dense", "x", units=3))
    entries = [entry for entry in ENTRY_POINTS if entry != "train"]  # whose report gives the time
    expected = capped(said_everywhere, write(tmp_path, sections), entries)
    assert "größe" in expected["summary"]
    text = text_of(sections).replace("\n", "\r\n")
    wide = [
        (mark + text).encode(f"utf-16-{end}") for end in ("be", "le") for mark in ("", "\ufeff")
    ]
    for contents in (text.encode("utf-8-sig"), *wide):
        path = write(tmp_path, contents)
        assert capped(through, "summary", path) == expected["summary"]
        assert detect_format(path.replace(path.with_suffix(".txt"))) == "gradloom"
    said = capped(said_everywhere, write(tmp_path, wide[-1]))
    assert "Trained" in said.pop("train")
    assert said == expected
