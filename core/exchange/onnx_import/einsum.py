"""ONNX's Einsum as DotGenerals from left to right."""

from collections.abc import Container

from gradloom.core.exchange.onnx_import.drafting import Drafter
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import Operand, UnsupportedError

_UNNAMED = "76543210"
"""Letters for the axes that '...' stands for, which line up at their ends."""


@converts("Einsum")
def _einsum(d: Drafter, o: Operation) -> Operand:
    terms, result = _letters(o.get("equation"), [len(x.shape) for x in o.operands])
    x, ours = _summed(d, o[0], terms[0], result + "".join(terms[1:]))
    for index in range(1, len(terms)):
        later = result + "".join(terms[index + 1 :])
        y, theirs = _summed(d, o[index], terms[index], ours + later)
        shared = [letter for letter in ours if letter in theirs]
        kept = [letter for letter in shared if letter in later]
        batch, reduced = (
            [[term.index(letter) for letter in letters] for term in (ours, theirs)]
            for letters in (kept, [letter for letter in shared if letter not in later])
        )
        x = d.add("DotGeneral", x, y, batch_axes=batch, reduce_axes=reduced)
        ours = "".join([*kept, *(letter for letter in ours + theirs if letter not in shared)])
    return d.transpose(x, [ours.index(letter) for letter in result])


def _letters(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """One for each axis of each operand, and of the result."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = [
        term.replace("...", _UNNAMED[len(_UNNAMED) - rank + len(term) - 3 :])
        for term, rank in zip(given.split(","), ranks, strict=True)
    ]
    if list(map(len, terms)) != ranks:
        raise UnsupportedError("its equation does not fit its inputs")
    if any(len(set(term)) < len(term) for term in terms):
        raise UnsupportedError("it takes a diagonal")
    used = "".join(terms)
    if not arrow:
        result = "..." + "".join(sorted(c for c in used if c.isalpha() and used.count(c) == 1))
    return terms, result.replace("...", "".join(c for c in _UNNAMED if c in used))


def _summed(d: Drafter, x: Operand, term: str, needed: Container[str]) -> tuple[Operand, str]:
    axes = [axis for axis, letter in enumerate(term) if letter not in needed]
    left = "".join(letter for letter in term if letter in needed)
    return d.add("Sum", x, axes=axes) if axes else x, left
