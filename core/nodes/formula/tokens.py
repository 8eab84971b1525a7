"""Splits an expression into tokens, and names the mistakes that single characters show."""

import re
from typing import Literal, NamedTuple

from gradloom.core.base.errors import Place

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>π|[^\W\d²³π][^\W²³]*)"
    r"|(?P<symbol>\*\*|//|[<>=!]=|\S)"
)
_SPELLINGS = {
    "^": "**",
    "×": "*",
    "·": "*",
    "⋅": "*",
    "÷": "/",
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "π": "pi",
}
_WORDS = ("and", "or", "not", "if", "else", "lambda")


class FormulaError(Exception):
    """A mistake in an expression, with its place."""

    def __init__(self, reason: str, place: Place) -> None:
        super().__init__(reason)
        self.place = place


class Token(NamedTuple):
    kind: Literal["number", "name", "symbol", "end"]
    text: str
    start: int
    end: int


def tokenize(expression: str) -> list[Token]:
    """The tokens, and one for the end. It never fails: a stray character is a symbol."""
    tokens = []
    for match in _TOKEN.finditer(expression):
        text = _SPELLINGS.get(match[0], match[0])
        if match.lastgroup == "number":
            tokens.append(Token("number", text, *match.span()))
        elif match.lastgroup == "name" and text.isidentifier() and text not in _WORDS:
            tokens.append(Token("name", text, *match.span()))
        else:
            tokens.append(Token("symbol", text, *match.span()))
    return [*tokens, Token("end", "", len(expression), len(expression) + 1)]


_ADVICE = {
    "[": "square brackets do not work here. Group with ( ), and pick columns with a Slice node",
    "{": "curly brackets do not work here. Group with ( )",
    "|": "write abs(x) for |x|, and 'or' between conditions",
    "&": "write 'and' between conditions",
    "~": "write 'not' before a condition",
    "!": "write 'not' before a condition, and != for 'differs from'",
    "=": "write == to compare. A formula is one expression, and sets no variables",
    ";": "a formula is one expression",
    ",": "a comma only parts the arguments of a function. Write decimals with a point, as in 0.5",
    "if": "write where(condition, a, b) to choose between two values",
    "?": "write where(condition, a, b) to choose between two values",
    "lambda": "'lambda' cannot be used. Write the expression alone, and call a number 'lam'",
    "√": "write sqrt(x) for a square root",
    "\\": "LaTeX does not work here. Write the expression as in Python, such as exp(-x) / 2",
    **dict.fromkeys("'\"", "a formula cannot hold text"),
}


def advice_on(token: Token) -> str | None:
    """What to write instead of a symbol that other notations have."""
    return _ADVICE.get(token.text)
