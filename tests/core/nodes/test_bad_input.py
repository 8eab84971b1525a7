import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradloom.core import ComputeGraph, GradloomError, GraphError, RunError, analyze
from gradloom.core.base.dtypes import DTYPES, numpy_dtype
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.nodes.settings import Choice, SettingError
from tests.core.nodes.cases import CASES


def single(type_name, *operands, **settings):
    g = ComputeGraph(device="cpu")
    leaves = [g.add_input(operand) for operand in operands]
    g.add_output(g.add_node(type_name, *leaves, name="it", **settings))
    return g


def value_of(type_name, *operands, **settings):
    g = single(type_name, *operands, **settings)
    g.forward()
    return g.get_output()


@pytest.mark.parametrize(
    ("type_name", "shapes", "settings", "message"),
    [
        ("Dropout", [(2,)], {"rate": 1.5}, "from 0 to 1"),
        ("Conv2D", [(1, 3, 5, 5)], {"stride": 0}, "at least 1"),
        ("Conv2D", [(1, 3, 5, 5)], {"groups": 2}, "must divide its 3 channels"),
        ("Conv2D", [(1, 3, 5, 5)], {"kernel": 7}, "spans 7 does not fit"),
        ("Conv2D", [(1, 3, 5, 5)], {"kernel": (1, 2, 3)}, "3 numbers for kernel"),
        ("Conv2D", [(3, 5, 5)], {}, "batch, channels, height, width"),
        ("MaxPool2D", [(1, 3, 5, 5)], {"padding": 2}, "more than half its kernel"),
        ("MultiHeadAttention", [(1, 2, 6)], {"heads": 4}, "must divide its width of 6"),
        ("Reshape", [(2, 3)], {"shape": (4, -1)}, "do not fill"),
        ("Reshape", [("batch", 6)], {"shape": ("batch", 5)}, "do not fill"),
        ("Reshape", [(2, 3)], {"shape": (-1, -1)}, "more than one -1"),
        ("Reshape", [(2, 3)], {"shape": ("rows", 3)}, "no Input has"),
        ("Transpose", [(2, 3)], {"axes": (0, 0)}, "each of its 2 axes once"),
        ("Sum", [(2, 3)], {"axes": 2}, "no axis 2"),
        ("Slice", [(2, 3)], {"index": 2}, "outside an axis of length 2"),
        ("SliceRange", [(2,)], {"step": 0}, "goes nowhere"),
        ("Concat", [(2, 3), (2, 4)], {}, "equally long"),
        ("DotGeneral", [(2, 3), (4, 2)], {}, "differ in length"),
        ("Embedding", [(2,)], {}, "needs integers"),
        ("Where", [(2,), (2,), (2,)], {}, "needs bool"),
        ("Constant", [], {"value": 0.5, "dtype": "int32"}, "cannot hold"),
        ("Constant", [], {"value": -1, "dtype": "uint64"}, "cannot hold"),
    ],
)
def test_an_impossible_setting_or_shape_is_a_finding(type_name, shapes, settings, message):
    (finding,) = analyze(single(type_name, *shapes, **settings)).errors
    assert finding.nodes[0] == "it"
    assert message in finding.message


TABLE = np.ones((3, 2), np.float32)


@pytest.mark.parametrize(
    ("type_name", "operands", "settings", "index"),
    [
        ("Gather", [TABLE, np.array([0, 3])], {}, 3),
        ("Gather", [TABLE, np.array([-4])], {}, -4),
        ("Gather", [TABLE[:0], np.array([0])], {}, 0),
        ("Embedding", [np.array([[1, 2**40]])], {"count": 3}, 2**40),
        ("Embedding", [np.array([-1])], {"count": 3}, -1),
        ("OneHot", [np.array([3])], {"classes": 3}, 3),
        ("Set", [TABLE, TABLE[0], np.array([3])], {}, 3),
        ("Set", [TABLE, TABLE[0, 0], np.array([0, 2])], {}, 2),
        ("Set", [TABLE, TABLE[0], np.array([-1])], {}, -1),
    ],
)
def test_an_index_out_of_range_is_named(type_name, operands, settings, index):
    with pytest.raises(RunError, match=f"'it' got the index {index}, which is outside"):
        value_of(type_name, *operands, **settings)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64"])
@pytest.mark.parametrize("type_name", ["Div", "Mod"])
def test_an_integer_zero_divisor_is_an_error(type_name, dtype):
    with pytest.raises(RunError, match="'it' divides an integer by zero"):
        value_of(type_name, np.array([4, 5], dtype), np.array([2, 0], dtype))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_the_lowest_integer_over_minus_one_wraps(dtype):
    lowest, minus_one = np.array(np.iinfo(dtype).min, dtype), np.array(-1, dtype)
    assert (value_of("Div", lowest, minus_one), value_of("Mod", lowest, minus_one)) == (lowest, 0)


def test_uint64_is_exact_beyond_float64():
    big, other = np.array([2**64 - 1, 2**63 + 3], np.uint64), np.array([7, 2**63 + 2], np.uint64)
    for type_name, expected in [("Div", big // other), ("Mod", big % other), ("Maximum", big)]:
        assert value_of(type_name, big, other).tolist() == expected.tolist()
    assert value_of("Greater", big, other).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_casts_to_16_bits_round_as_numpy_does(dtype):
    bits = np.random.default_rng(0).integers(0, 2**32, 200_000, np.uint32)
    ties = np.concatenate([bits & 0xFFFFF000, bits & 0xFFFF8000])
    x = np.concatenate([bits, ties]).view(np.float32)
    g = single("Cast", x, dtype=dtype)
    g.connect(g.add_node("Cast", "it", dtype="float32"), "Output_1")
    g.forward()
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(g.get_output(), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_settings_read_back_what_they_show_and_save(case):
    declaration = NODE_TYPES[case.type]
    for name, value in (declaration.defaults() | declaration.validate("it", case.settings)).items():
        setting = declaration.settings[name]
        assert setting.parse(setting.format(value)) == value
        assert setting.validate(setting.to_json(value)) == value


SMALL = st.integers(-2, 4)
ANYTHING = st.one_of(
    SMALL,
    st.sampled_from([None, True, False, 0.5, float("nan"), 2**62, "batch"]),
    st.lists(SMALL, max_size=4),
    st.lists(st.lists(SMALL, max_size=2), max_size=3),
)


@pytest.mark.parametrize("type_name", [name for name in NODE_TYPES if name != "Input"])
@settings(max_examples=25)
@given(data=st.data())
def test_any_node_on_any_operands_runs_or_says_why_not(type_name, data):
    declaration = NODE_TYPES[type_name]
    chosen = {}
    for name, setting in declaration.settings.items():
        options = st.sampled_from(setting.options) if isinstance(setting, Choice) else ANYTHING
        try:
            chosen[name] = setting.validate(data.draw(st.just(setting.default) | options))
        except SettingError:
            continue
    g = ComputeGraph(device="cpu")
    leaves = []
    dtypes = st.sampled_from(["float32", "float32", "float32", "int64", *DTYPES[-1:]])
    for _ in range(len(declaration.ports) + bool(declaration.more_ports)):
        shape, dtype = data.draw(st.lists(st.integers(0, 4), max_size=4)), data.draw(dtypes)
        leaves.append(g.add_input(np.ones(shape, numpy_dtype(dtype)), dtype == "float32"))
    node = g.add_node(type_name, *leaves, **chosen)
    if declaration.has_output:
        g.add_output(node)
    # The others are about values or optimizer groups, which only stop training.
    others = "numeric-domain", "label-out-of-range", "no-group", "group-unreached"
    errors = [f for f in analyze(g).errors if f.code not in others]
    try:
        g.forward()
        g.backward()
    except GradloomError as error:
        assert bool(errors) == isinstance(error, GraphError)  # noqa: PT017
    else:
        assert not errors
        assert type_name == "Tuple" or node.value.shape == node.shape
