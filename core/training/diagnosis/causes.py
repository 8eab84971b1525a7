"""Files a run's findings under the causes that explain them, and gives the rest their fixes."""

from collections.abc import Sequence
from dataclasses import replace

from gradloom.core.analysis import Finding, Fix
from gradloom.core.analysis.fixes import ResetWeights, SetTraining
from gradloom.core.analysis.remedies.layers import SQUASHING, reinitialize, swap_activations
from gradloom.core.document.document import Document
from gradloom.core.training.diagnosis.divergence import DIVERGED
from gradloom.core.training.diagnosis.missed_classes import MISSED_CLASS
from gradloom.core.training.diagnosis.rates import TOO_HIGH, TOO_LOW

LEAKS = frozenset({"target-leak", "split-leak", "future-leak"})
HAZARDS = frozenset({"numeric-domain", "zero-times-infinity", "unstable-gradient", "overflow"})
SCALES = frozenset({"unscaled-target", "unscaled-input"})

_STUCK = frozenset(
    {"vanishing-gradient", "dead-units", "saturated-units", "dead-parameter", "weights-unchanged"}
)
_WILD = _STUCK | {"exploding-gradient", DIVERGED, "overfitting"}
# Each cause with what it explains. An earlier one has the first claim.
_EXPLAINS = {
    "degenerate-norm": _WILD,
    TOO_HIGH: _WILD,
    "unscaled-target": _WILD,
    "unscaled-input": _WILD,
    "output-range": _WILD,
    "symmetric-init": _STUCK,
    "dead-parameter": frozenset({"weights-unchanged"}),
    TOO_LOW: frozenset({"vanishing-gradient", "weights-unchanged"}),
}
_CLIP_NORM = 1.0
_DEEP = 5
"""So many layers of Sigmoid or Tanh learn slowly even from a sound start."""
_ODD_SCHEMES = ("zeros", "ones", "normal")


def explains(cause: Finding, finding: Finding) -> bool:
    """Whether a finding that the run observed is a symptom of this cause."""
    if cause.code in _STUCK and cause.confidence == "observed":
        return False
    if finding.code == MISSED_CLASS and finding.fix is None:  # the class is not rare
        return cause.code in _EXPLAINS
    return finding.confidence == "observed" and finding.code in _EXPLAINS.get(cause.code, ())


def may_be_a_symptom(finding: Finding) -> bool:
    """Whether some cause `explains` it."""
    if finding.code == MISSED_CLASS:
        return finding.fix is None
    return any(finding.code in symptoms for symptoms in _EXPLAINS.values())


def gathered(findings: Sequence[Finding]) -> list[Finding]:
    """The findings, with each symptom under the first cause that explains it."""
    ranks = list(_EXPLAINS)
    causes = sorted((f for f in findings if f.code in ranks), key=lambda f: ranks.index(f.code))
    homes = [next((c for c in causes if explains(c, finding)), None) for finding in findings]
    return [
        replace(finding, symptoms=(*finding.symptoms, *symptoms))
        for finding, home in zip(findings, homes, strict=True)
        if home is None
        for symptoms in [[f for f, at in zip(findings, homes, strict=True) if at is finding]]
    ]


def health_fix(document: Document, code: str) -> Fix | None:
    """The fix for failed units or gradients. `document` is as the run found it."""
    if code == "exploding-gradient" and not _starts_oddly(document):
        if (document.training.clip_norm or 2 * _CLIP_NORM) <= _CLIP_NORM:
            return _afresh(reinitialize(document))
        clipping = SetTraining({"clip_norm": _CLIP_NORM})
        return _afresh(Fix(f"Clip the gradients at {_CLIP_NORM:g}", (clipping,)))
    if code not in ("dead-units", "saturated-units", "vanishing-gradient", "exploding-gradient"):
        return None
    if _starts_oddly(document):
        swap, fresh = swap_activations(document, SQUASHING, "ReLU"), reinitialize(document, "he")
        if swap is None or fresh is None or len(fresh.steps) < _DEEP:
            return _afresh(reinitialize(document))
        return _afresh(Fix(f"{swap.label}, and draw new weights", swap.steps + fresh.steps))
    if code == "dead-units":
        return _afresh(swap_activations(document, ["ReLU"], "LeakyReLU"))
    return _afresh(swap_activations(document, SQUASHING, "ReLU") or reinitialize(document))


def _starts_oddly(document: Document) -> bool:
    """Whether the starting weights were set by hand, or are drawn by a scheme that ignores size."""
    graph = document.graph
    layers = [
        node
        for scope in graph.scopes()
        for node in scope.nodes.values()
        if node.settings.get("trainable") is True and node.type != "Embedding"
    ]
    if any(n.settings.get("init") in _ODD_SCHEMES and n.type != "Parameter" for n in layers):
        return True
    given = {key.node_id for key in document.values if not key.is_start}
    return not document.progress.step and any(node.id in given for node in layers)


def _afresh(fix: Fix | None) -> Fix | None:
    """The fix, followed by a reset of the weights that the fault has spoiled."""
    if fix is None or ResetWeights() in fix.steps:
        return fix
    return replace(fix, steps=(*fix.steps, ResetWeights()))
