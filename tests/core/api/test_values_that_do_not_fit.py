"""No route turns a finite value into infinity, or takes the mask off a masked one."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradloom.core import SGD, ComputeGraph, DataError, GradloomError, analyze, fit, predict
from gradloom.core.base.dtypes import convert


def model(dtype):
    g = ComputeGraph(device="cpu")
    x = g.add_node("Cast", g.add_input(("batch", 1), name="x", dtype=dtype), dtype="float64")
    g.add_node("Loss", g.add_node("Dense", x, units=1, name="y"))
    g.add_output("y")
    return g


ROUTES = {
    "set_input": lambda g, x: g.set_input("x", x),
    "add_input": lambda g, x: g.add_input(x, dtype=g["x"].dtype, name="new"),
    "fit": lambda g, x: fit(g, {"x": x}, optimizer=SGD(0.1), batch_size=2, epochs=1),
    "predict": lambda g, x: predict(g, {"x": x}),
    "compile": lambda g, x: g.compile(["y"]).run({"x": x}),
}
TOO_LARGE = [("float16", 7e4), ("float16", -70000), ("bfloat16", 3.4e38), ("float32", 1e39)]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("dtype", "value"), [*TOO_LARGE, ("int32", 2**31)])
def test_an_overflow_is_refused(route, dtype, value):
    with pytest.raises(DataError, match=f"must fit {dtype}"):
        ROUTES[route](model(dtype), np.array([[1], [value]]))


@pytest.mark.parametrize(("dtype", "value"), TOO_LARGE)
def test_so_is_one_in_a_file_a_fill_or_a_change_of_dtype(dtype, value, tmp_path):
    g = model(dtype)
    np.save(tmp_path / "rows.npy", np.array([[1], [value]]))
    (tmp_path / "rows.csv").write_text(f"x\n1\n{value}\n")
    for name in "rows.npy", "rows.csv":
        with pytest.raises(DataError, match=f"must fit {dtype}"):
            predict(g, tmp_path / name)
    with pytest.raises(DataError, match=f"must fit {dtype}"):
        g.fill("x", value)
    g = ComputeGraph(device="cpu")
    g.add_output(g.add_input(np.float64([value]), True, "w"))
    g.configure("w", dtype=dtype)
    with pytest.raises(DataError, match=f"'w' must fit {dtype}"):
        g.forward()


@pytest.mark.parametrize(("dtype", "value"), TOO_LARGE)
def test_a_constant_says_so_unless_version_1_took_it_for_infinity(dtype, value, tmp_path):
    g = ComputeGraph(device="cpu")
    g.add_output(g.add_node("Constant", value=[2, value], dtype=dtype))
    assert f"{dtype} cannot hold" in analyze(g).findings[0].message
    g.save(path := tmp_path / "m.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 1}))
    g = ComputeGraph.load(path, "cpu")
    g.forward()
    assert g.get_output().tolist() == [2, np.sign(value) * np.inf]


@pytest.mark.parametrize(("dtype", "value"), TOO_LARGE)
def test_a_saved_tensor_that_overflows_is_refused(dtype, value, tmp_path):
    g = model(dtype)
    g.set_input("x", [[1.0]])
    g.save(path := tmp_path / "m.json")
    file = json.loads(path.read_text())
    file["values"][0]["tensor"]["numbers"] = [value]
    path.write_text(json.dumps(file))
    with pytest.raises(GradloomError, match=f"fit {dtype}"):
        ComputeGraph.load(path)


@given(st.floats())
def test_float16_takes_all_that_does_not_round_to_infinity(value):
    if 65520 <= abs(value) < np.inf:
        with pytest.raises(DataError, match="65504"):
            convert(value, "float16", "'x'")
    else:
        np.testing.assert_equal(convert(value, "float16", "'x'"), np.float16(value))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("form", [lambda x: x, list, lambda x: [[row[0]] for row in x]])
def test_masked_elements_are_refused_and_an_empty_mask_is_not(route, form):
    ROUTES[route](model("float32"), form(np.ma.masked_equal([[1.0], [2.0]], -999)))
    with pytest.raises(DataError, match="masked elements"):
        ROUTES[route](model("float32"), form(np.ma.masked_equal([[1.0], [-999.0]], -999)))
