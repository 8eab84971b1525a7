"""A language model's text as it is shown. It may hold any character at all."""

import unicodedata

LINE_MARK = "↵"
_MARKS = str.maketrans({" ": "␣", "\n": LINE_MARK, "\t": "⇥", "\N{NO-BREAK SPACE}": "⍽"})
_UNSHOWN = frozenset(("Cc", "Cs", "Cn", "Zl", "Zp"))
"""Controls, surrogates, unassigned code points, and line and paragraph separators."""
_REORDERING = frozenset(map(chr, (*range(0x202A, 0x202F), *range(0x2066, 0x206A))))


def harmless(text: str) -> str:
    """The text with its control characters spelt out, apart from line feeds and tabs."""
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def token_name(text: str) -> str:
    """A token on one line, with a sign for each character that would not be seen."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.translate(_MARKS))


def _is_control(character: str) -> bool:
    is_unshown = unicodedata.category(character) in _UNSHOWN or character in _REORDERING
    return is_unshown and character not in "\n\t"
