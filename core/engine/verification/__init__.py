"""Differential tests of one engine against another, on programs that use every kernel."""

from gradloom.core.engine.verification.cases import all_cases
from gradloom.core.engine.verification.cases.gemm import CUBLAS_TRIAL
from gradloom.core.engine.verification.cases.optimizers import TRAINING_STEP
from gradloom.core.engine.verification.comparison import Comparison, VerificationCase, compare

__all__ = [
    "CUBLAS_TRIAL",
    "TRAINING_STEP",
    "Comparison",
    "VerificationCase",
    "all_cases",
    "compare",
]
