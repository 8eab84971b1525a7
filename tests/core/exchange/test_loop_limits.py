"""An exported While fails where the canvas does: when it needs more than `max_iterations`."""

import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from gradloom.core import ComputeGraph, GradloomError, predict
from gradloom.core.exchange.onnx_export import write_onnx
from tests.core.exchange.onnx_models import read_onnx


def doubling(limit, is_nested):
    """Doubles x until it reaches 100."""
    g = ComputeGraph(device="cpu")
    body, cond, outer = (g.subgraph(name) for name in ("body", "cond", "outer"))
    body.add_output(body.add_node("ScalarMul", body.add_node("Argument"), scalar=2))
    goal = cond.add_node("Constant", value=100)
    cond.add_output(cond.add_node("Less", cond.add_node("Argument"), goal))
    inner = outer.add_node("While", outer.add_node("Argument"), body=body, cond=cond)
    outer.configure(inner, max_iterations=limit)
    outer.add_output(inner)
    x = g.add_input(np.float32([200]), name="x")
    settings = {"body": outer} if is_nested else {"body": body, "max_iterations": limit}
    g.add_output(g.add_node("While", x, cond=cond, **settings))
    return g


def exported(g):
    result = write_onnx(g._document, "model.onnx")
    assert (result.notes, result.difference) == ([], 0)
    return result.files["model.onnx"]


def in_onnxruntime(g):
    session = onnxruntime.InferenceSession(exported(g))
    return lambda x: session.run(None, {"x": x})[0], Exception, "needs more than"


def in_the_reference(g):
    evaluator = ReferenceEvaluator(exported(g))
    return lambda x: evaluator.run(None, {"x": x})[0], IndexError, "out of bounds"


def imported_again(g):
    again = ComputeGraph._around(read_onnx(exported(g), None).document, "cpu")
    return lambda x: predict(again, {"x": x}), GradloomError, "needs more than"


def in_pytorch(g):
    from tests.core.exchange.pytorch_loading import load, run

    model, _ = load(g)
    return lambda x: run(model, x), RuntimeError, "needs more than"


@pytest.mark.parametrize(("limit", "is_nested"), [(0, False), (3, False), (3, True)])
@pytest.mark.parametrize("runtime", [in_onnxruntime, in_the_reference, imported_again, in_pytorch])
def test_the_last_allowed_iteration_runs_and_the_next_is_an_error(runtime, limit, is_nested):
    run, error, words = runtime(doubling(limit, is_nested))
    assert run(np.float32([128 / 2**limit])).tolist() == [128]
    with pytest.raises(error, match=words):
        run(np.float32([64 / 2**limit]))
