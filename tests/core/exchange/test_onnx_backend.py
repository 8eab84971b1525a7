"""The standard's node cases. `benchmarks/onnx_cases.py --all` also runs other operators'."""

import warnings
from importlib import import_module
from pkgutil import iter_modules

import pytest
from onnx.backend.test.case import node as standard

from benchmarks.onnx_cases import is_core, outcome


@pytest.fixture(scope="module")
def cases():
    """As collect_testcases, without the slowest to generate, of which none is a core case."""
    with warnings.catch_warnings(action="ignore"):
        for module in iter_modules(standard.__path__):
            if module.name != "lppool":
                import_module(f"{standard.__name__}.{module.name}")
    return standard._NodeTestCases


def test_the_core_cases_pass_and_none_is_wrong(cases):
    outcomes = {case.name: outcome(case)[0] for case in filter(is_core, cases)}
    assert [name for name, verdict in outcomes.items() if verdict == "wrong"] == []
    assert list(outcomes.values()).count("passed") >= 600


@pytest.mark.parametrize(
    "name",
    [
        *("attention_4d_causal_fp16_expanded", "attention_4d_causal_bf16", "attention_3d_gqa"),
        *("rms_normalization_default_axis", "group_normalization_epsilon", "rotary_embedding"),
        *("gather_elements_1", "gather_elements_negative_indices", "depthtospace_example"),
        *("depthtospace_crd_mode_example", "lstm_batchwise", "einsum_batch_matmul", "einsum_sum"),
    ],
)
def test_a_case_beyond_the_core_passes(cases, name):
    (case,) = (case for case in cases if case.name == f"test_{name}")
    assert outcome(case) == ("passed", "")
