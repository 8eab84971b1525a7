"""Runs the nodes that compute, from constants alone, what an operator needs as a constant."""

import math
from collections.abc import Mapping

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.onnx_import.assembly import Assembly, needed
from gradloom.core.exchange.onnx_import.values import Varying, Wire

_ALWAYS_SMALL = 4096


def evaluated(wire: Wire, given: Mapping[Wire, Array]) -> Array | None:
    """None if it depends on an Input without a `given` array, or outgrows what it is made of."""
    wires = needed([wire])
    inputs = [w for w in wires if w.type in ("Input", "Argument")]
    if not all(w in given for w in inputs):
        return None
    stored = sum(array.size for w in wires for array in w.tensors.values())
    largest = _ALWAYS_SMALL + stored + sum(given[w].size for w in inputs)
    for w in wires:
        lengths = [n for n in w.lengths or () if not isinstance(n, Varying)]
        if w.refusal or tuple(lengths) != w.lengths or math.prod(lengths) > largest:
            return None
    from gradloom.core.training.inference import Inference

    output = Wire("Output", "value", [wire])
    assembly = Assembly([output])
    inference = Inference(assembly.document, [((assembly.ids[output],), "")], "cpu")
    (result,) = inference.run(inference.feeds({assembly.names[w]: given[w] for w in inputs}))
    return np.asarray(result)
