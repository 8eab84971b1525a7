"""Damaged models load or raise a GradloomError. MUTATIONS=100000 makes a long run of it."""

import os
import random
import re
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from gradloom.core import ComputeGraph, GradloomError
from gradloom.core.exchange.neuzephyr.reading import read_neuzephyr
from gradloom.core.exchange.neuzephyr.reference import FORMULAS
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.exchange.onnx_import.importer import import_model
from gradloom.core.exchange.onnx_import.operation import CONVERTERS
from gradloom.core.formats.document_file import encode_document
from tests.core.exchange.onnx_models import model_of, noise, read_onnx
from tests.core.exchange.test_neuzephyr import REGRESSION, X, node, text_of, unary

FIRST = int(os.environ.get("FIRST_MUTATION", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("MUTATIONS", "60")))
INTEGERS = [0, 1, -1, 2, 3, -7, 9, 4096, 10**5, 2**31 - 1, 2**40, 2**63 - 1, -(2**63)]
WORDS = ["", "nan", "-inf", "1e39", "1e999", "0", "1", "-1", "3", "2147483647", '"', "[", "}"]
MOST_BYTES = 64 * 2**20


def chain(shape, *steps):
    """Each step is an operator, its operands and perhaps attributes. A number names a step."""
    nodes, stored = [], []
    for place, (operator, operands, *options) in enumerate(steps):
        names = []
        for operand in operands:
            if not isinstance(operand, str | int):
                stored.append(numpy_helper.from_array(np.asarray(operand), f"w{len(stored)}"))
                operand = stored[-1].name
            names.append(str(operand))
        output = "y" if place == len(steps) - 1 else str(place)
        nodes.append(helper.make_node(operator, names, [output], **dict(*options)))
    return model_of(nodes, shape, stored, opset=23)


def onnx_samples():
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 0, 0], "ceil_mode": 1}
    newton = write_onnx(ComputeGraph.load("example:newton")._document, "m").files["m"]
    return [
        onnx.load_from_string(newton),
        chain(
            [1, 1, 6, 6],
            ("Conv", ["x", noise(4, 1, 3, 3), noise(4)], {"dilations": [1, 1], "group": 1}),
            ("AveragePool", [0], window),
            ("Resize", [1, "", np.float32([1, 1, 2, 2])]),
            ("DepthToSpace", [2], {"blocksize": 2}),
            ("Pad", [3, [0, 0, 1, 1, 0, 0, 1, 1]]),
            ("ReduceProd", [4, [2]]),
            ("Reshape", [5, [1, -1]]),
            ("Gemm", [6, noise(14, 2), noise(2)]),
        ),
        chain(
            ["n", 6],
            ("ConstantOfShape", [[2, 3]]),
            ("Expand", [0, [1, 2, 3]]),
            ("Tile", [1, [1, 1, 1]]),
            ("Range", [np.int64(0), np.int64(6), np.int64(1)]),
            ("Gather", ["x", 3], {"axis": 1}),
            ("Shape", ["x"], {"end": 1}),
            ("Concat", [5, [2, 3]], {"axis": 0}),
            ("Reshape", [4, 6]),
            ("Add", [7, 2]),
            ("Slice", [8, [0], [2], [2], [1]]),
            ("CumSum", [9, np.int64(1)]),
        ),
        chain(
            [3, "n", 2],
            ("LSTM", ["x", noise(1, 8, 2), noise(1, 8, 2)], {"hidden_size": 2}),
            ("Einsum", [0, noise(2, 2)], {"equation": "tdbi,ij->bdtj"}),
            ("RMSNormalization", [1, noise(2)], {"axis": -1}),
            ("Attention", [2, 2, 2], {"is_causal": 1}),
        ),
    ]


def change_bytes(pick, whole):
    data = bytearray(whole)
    for _ in range(pick.randint(1, 3)):
        place = pick.randrange(len(data))
        data[place : place + pick.choice([0, 1, 1, 1, 5])] = pick.randbytes(pick.choice([0, 1, 1]))
    return bytes(data)


def change_model(pick, whole):
    model = onnx.load_from_string(whole)
    graph = model.graph
    for _ in range(pick.randint(1, 3)):
        operator, number = pick.choice(graph.node), pick.choice(INTEGERS)
        names = ["", "x", *(t.name for t in graph.initializer), *(n.output[0] for n in graph.node)]
        match pick.randrange(8):
            case 0:
                operator.op_type = pick.choice(sorted(CONVERTERS))
            case 1:
                place = pick.randint(0, len(operator.input))
                operator.input[place : place + 1] = pick.sample(names, pick.randint(0, 1))
            case 2 if operator.attribute:
                attribute = pick.choice(operator.attribute)
                values = [number, [number] * max(len(attribute.ints), 1), float(number), "?"]
                attribute.CopyFrom(helper.make_attribute(attribute.name, pick.choice(values)))
            case 3 if axes := graph.input[0].type.tensor_type.shape.dim:
                pick.choice(axes).dim_value = number
            case 4:
                model.opset_import[0].version = pick.randint(6, 25)
            case _:
                tensor = pick.choice(graph.initializer)
                array = numpy_helper.to_array(tensor).copy()
                array.flat[pick.choices(range(array.size), k=2)] = np.array(number)
                array = array.astype(pick.choice([array.dtype] * 5 + ["f", "i8", "?", "i1"]))
                tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return model.SerializeToString()


def change_text(pick, whole):
    text = whole.decode()
    for _ in range(pick.randint(1, 3)):
        pattern, choices = pick.choice(
            [
                (r'(?<="type": ")\w+', [*FORMULAS, "Input", "Reshape", "Expand", "Dense", "While"]),
                (r'(?<="pre": \[)[^\]]*', ["", "0", "1", "0, 0", "1, 0", "2, 1"]),
                (
                    r'(?<="shape": \[)[^\]]*',
                    ["", "12", "1, 1", "4, 3", "1, 3, 2, 2", "9" * 9 + ", 9"],
                ),
                (r'(?<="data": \[)[^\]]*', [*WORDS, "1, 2, 3, 4, 5, 6"]),
                (r"-?\d[\d.e-]*|true|false", WORDS),
            ]
        )
        location = pick.choice([*re.finditer(pattern, text)])
        text = text[: location.start()] + pick.choice(choices) + text[location.end() :]
    return text.encode()


def survives(samples, change, read):
    outcomes = set()
    for seed in SEEDS:
        pick = random.Random(seed)
        data = change(pick, pick.choice(samples))
        try:
            document = read(data).document
        except GradloomError:
            outcomes.add("refused")
            continue
        except BaseException as error:
            error.add_note(f"Seed {seed}")
            raise
        outcomes.add("loaded")
        assert len(encode_document(document)) < 2**22, seed
    return outcomes == {"loaded", "refused"}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("change", [change_bytes, change_model])
def test_a_changed_onnx_model(change, tmp_path):
    samples = [model.SerializeToString() for model in onnx_samples()]
    assert not any("placeholder" in "".join(read_onnx(x, tmp_path).notes) for x in samples)
    assert survives(samples, change, lambda data: read_onnx(data, tmp_path))


@pytest.mark.parametrize("change", [change_bytes, change_text])
def test_a_changed_neuzephyr_file(change):
    cube = X.reshape(1, 3, 2, 2)
    later = text_of(
        node("Input", "x", [], cube),
        node("MatMul", "square", [0, 0], cube @ cube),
        node("GlobalMaxPool", "peak", [1], (cube @ cube).max((2, 3))),
    )
    samples = [REGRESSION, later, unary("ScalarMul", 2 * X), unary("HardSwish", X)]
    assert survives([text.encode() for text in samples], change, read_neuzephyr)


@pytest.mark.parametrize(
    "steps",
    [
        [("ConstantOfShape", [[2**15, 2**15]])],
        [("ConstantOfShape", [[-(2**15), 2**15]])],
        [("Expand", [np.ones((), "f"), [2**15, 2**15]])],
        [("Range", [np.int64(0), np.int64(2**30), np.int64(1)])],
        [("Tile", [[[1]], [2**15, 2**15]])],
        [("Tile", [[1], [2**30]]), ("Reshape", ["x", 0])],
        [("Concat", [[1], [1]], {"axis": 0})]
        + [("Concat", [place, place], {"axis": 0}) for place in range(28)],
    ],
)
def test_a_huge_constant_is_not_made_on_opening(steps, tmp_path):
    model = chain(["n"], *steps)
    tracemalloc.start()
    try:
        import_model(model, tmp_path)
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
