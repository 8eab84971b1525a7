"""A sample of the standard's node cases. benchmarks/onnx_cases.py runs them all."""

from importlib import import_module

import numpy as np
import pytest
from onnx.backend.test.case import node as standard

from gradloom.core.exchange import onnx_backend


@pytest.mark.parametrize("module", ["conv", "gemm", "logsoftmax", "reshape", "slice", "split"])
def test_the_standards_cases_pass(module):
    # Importing a module generates its cases; collect_testcases would take long over all of them.
    before = len(standard._NodeTestCases)
    import_module(f"{standard.__name__}.{module}")
    cases = [c for c in standard._NodeTestCases[before:] if c.data_sets[0][0][0].dtype == "float32"]
    assert cases
    for case in cases:
        inputs, expected = case.data_sets[0]
        for ours, theirs in zip(onnx_backend.run_model(case.model, inputs), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, case.rtol, case.atol, err_msg=case.name)
