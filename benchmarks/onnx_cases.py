"""Counts the ONNX standard's node cases that `onnx_backend` passes, refuses and gets wrong.

With --all it runs every case, not only those of the core operators in the common dtypes.
"""

import sys
import warnings
from collections import Counter

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

from gradloom.core.base.errors import GradloomError
from gradloom.core.exchange import onnx_backend

OPERATORS = """Add Sub Mul Div Pow Neg Abs Exp Log Sqrt Sin Cos Tanh Erf Sigmoid Relu LeakyRelu Elu
Gelu HardSigmoid HardSwish Softplus Softmax LogSoftmax MatMul Gemm Conv MaxPool AveragePool
GlobalAveragePool GlobalMaxPool GlobalLpPool BatchNormalization LayerNormalization Dropout Reshape
Flatten Transpose Concat Slice Split Squeeze Unsqueeze Expand Gather Where Cast Clip ReduceL1
ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
ReduceSumSquare ArgMax Min Max Equal Less LessOrEqual Greater GreaterOrEqual Constant Identity
Shape Pad"""
DTYPES = ("FLOAT16", "FLOAT", "DOUBLE", "INT32", "INT64", "BOOL")


def is_core(case: TestCase) -> bool:
    assert case.model is not None
    graph, codes = case.model.graph, {getattr(TensorProto, name) for name in DTYPES}
    dtypes = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return dtypes <= codes and {node.op_type for node in graph.node} <= set(OPERATORS.split())


def outcome(case: TestCase) -> tuple[str, str]:
    assert case.model is not None
    assert case.data_sets is not None
    for data in case.data_sets:
        inputs, expected = (
            [numpy_helper.to_array(a) if isinstance(a, TensorProto) else a for a in arrays]
            for arrays in data
        )
        try:
            results = onnx_backend.run_model(case.model, inputs)
        except GradloomError as refusal:
            return "refused", str(refusal)
        for ours, theirs in zip(results, map(np.asarray, expected), strict=True):
            if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                return "wrong", f"{ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            # As in the standard's own runner. A bfloat16 has no three digits to agree on.
            rtol = max(case.rtol, 2**-6) if ours.dtype.name == "bfloat16" else case.rtol
            if not np.allclose(ours, theirs, rtol, case.atol, equal_nan=True):
                return "wrong", "the values differ"
    return "passed", ""


def main() -> int:
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    counts: Counter[str] = Counter()
    for case in cases if "--all" in sys.argv else filter(is_core, cases):
        verdict, detail = outcome(case)
        counts[verdict] += 1
        if detail:
            print(f"{verdict} {case.name}: {detail}", flush=True)
    print(f"{counts.total()} cases:", ", ".join(f"{n} {name}" for name, n in counts.items()))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
