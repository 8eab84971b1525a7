"""The Finding record, which checks yield."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from gradloom.core.analysis.fixes import Fix
from gradloom.core.base.errors import Place
from gradloom.core.base.formatting import number_text

Severity = Literal["error", "warning", "info"]
Confidence = Literal["certain", "possible", "observed"]
Impact = Literal["training-loss-nan", "gradient-poison", "inference-output", "local"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a graph, why, and what would fix it."""

    code: str
    severity: Severity
    """Errors block training; warnings and infos do not."""
    nodes: list[str]
    """The nodes at fault, culprit first."""
    message: str
    fix: Fix | None = None
    confidence: Confidence | None = None
    impact: Impact | None = None
    """Numeric hazards have these two."""
    symptoms: tuple["Finding", ...] = ()
    """Other findings that this one explains."""
    place: Place | None = None
    """Where it lies in a Formula's expression."""

    def without_fix(self) -> "Finding":
        return replace(self, fix=None, symptoms=tuple(map(Finding.without_fix, self.symptoms)))

    def to_dict(self) -> dict[str, Any]:
        extras = {
            "fix": self.fix and self.fix.label,
            "confidence": self.confidence,
            "impact": self.impact,
            "place": self.place and self.place._asdict(),
            "symptoms": [symptom.to_dict() for symptom in self.symptoms] or None,
        }
        return {
            "code": self.code,
            "severity": self.severity,
            "nodes": list(self.nodes),
            "message": self.message,
            **{key: value for key, value in extras.items() if value is not None},
        }


def format_range(low: float, high: float) -> str:
    """A range in words. Bounds that only a dtype's size sets are left out."""
    first, last = number_text(float(low), 4), number_text(float(high), 4)
    if low < -1e30:
        return "any value" if high > 1e30 else f"values up to {last}"
    if high > 1e30:
        return f"values from {first} up"
    return f"only {first}" if low == high else f"values from {first} to {last}"
