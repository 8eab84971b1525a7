"""Holds one engine against another, on small programs that between them use every kernel."""

from gradloom.core.engine.verification.cases import TRAINING_STEP, all_cases
from gradloom.core.engine.verification.comparison import Case, Result, compare
from gradloom.core.engine.verification.products import LIBRARY_PRODUCTS

__all__ = ["LIBRARY_PRODUCTS", "TRAINING_STEP", "Case", "Result", "all_cases", "compare"]
