"""Parses an expression into steps. It is read with this grammar alone, and never run as Python."""

import math
import operator
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NoReturn

from gradloom.core.base.errors import Place, suggestion
from gradloom.core.nodes.formula.functions import (
    CONSTANTS,
    FUNCTIONS,
    OPERATORS,
    Function,
    function_name,
)
from gradloom.core.nodes.formula.tokens import FormulaError, Token, advice_on, tokenize

MAX_DEPTH = 50
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_NOT, _COMPARISON, _PRODUCT, _SIGN = 3, 4, 6, 7
_PRECEDENCE = {
    "or": 1,
    "and": 2,
    **dict.fromkeys(_COMPARISONS, _COMPARISON),
    "+": 5,
    "-": 5,
    **dict.fromkeys(("*", "/", "//", "%", "@"), _PRODUCT),
    **dict.fromkeys(("**", "²", "³"), 8),
}
_ON_NUMBERS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": math.pow,
    "negate": operator.neg,
    "pow": math.pow,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
}
NUMBERS = CONSTANTS | {"True": 1.0, "False": 0.0}
_OPTION_ALIASES = {"dim": "axis", "keepdim": "keepdims", "negative_slope": "alpha"}


@dataclass(frozen=True, eq=False)
class Term:
    """A part of an expression: a number, a name, or a function of other terms."""

    place: Place
    number: float | None = None
    name: str | None = None
    function: Function | None = None
    operands: tuple["Term", ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)


@lru_cache(256)
def parse(expression: str) -> Term:
    """The tree of an expression. A mistake in it is a FormulaError, which knows its place."""
    return _Parser(expression).whole()


def is_well_formed(expression: str) -> bool:
    try:
        parse(expression)
    except FormulaError:
        return False
    return True


def ends_in(expression: str, symbols: Sequence[str]) -> bool:
    """Whether the last thing that it computes is one of these operators."""
    last = parse(expression).function if is_well_formed(expression) else None
    return any(last is OPERATORS[symbol] for symbol in symbols)


@lru_cache(256)
def names_in(expression: str) -> tuple[str, ...]:
    """The variables, in the order in which they first appear. Even a faulty expression has some."""
    declared, body = _split(tokenize(expression))
    used = (
        token.text
        for before, token, after in zip([body[-1], *body], body, body[1:], strict=False)
        if token.kind == "name" and before.text != "." and after.text not in (".", "=")
        if after.text != "(" and token.text not in NUMBERS
    )
    return tuple(dict.fromkeys([*declared, *used]))


def require_declared(expression: str, learnable: Container[str]) -> None:
    """After a heading such as `f(x, y) =`, any other name is a mistake and not one more input."""
    declared, body = _split(tokenize(expression))
    stray = [name for name in names_in(expression)[len(declared) :] if name not in learnable]
    if declared and stray:
        token = next(token for token in body if token.text == stray[0])
        hint = suggestion(token.text, declared) or " Add it to either."
        reason = f"'{token.text}' is neither in the heading nor learnable.{hint}"
        raise FormulaError(reason, Place(expression, token.start, token.end))


def _split(tokens: list[Token]) -> tuple[list[str], list[Token]]:
    """The names in a heading such as `y =` or `f(x, y) =`, and the tokens after it."""
    texts = [token.text for token in tokens]
    if "=" not in texts or tokens[0].kind != "name":
        return [], tokens
    at = texts.index("=")
    inner = tokens[2 : max(at - 1, 2)]
    is_signature = (
        (texts[1], texts[at - 1]) == ("(", ")")
        and function_name(texts[0]) is None
        and all(token.kind == "name" and token.text not in NUMBERS for token in inner[::2])
        and all(token.text == "," for token in inner[1::2])
    )
    if at == 1 or is_signature:
        return list(dict.fromkeys(token.text for token in inner[::2])), tokens[at + 1 :]
    return [], tokens


class _Parser:
    """A precedence-climbing parser, with Python's precedences."""

    def __init__(self, expression: str) -> None:
        self._text = expression
        self._tokens = _split(tokenize(expression))[1]
        self._at = 0
        self._depth = 0

    def whole(self) -> Term:
        term = self._expression()
        if self._next.kind != "end":
            self._unexpected()
        return term

    @property
    def _next(self) -> Token:
        return self._tokens[self._at]

    @property
    def _last(self) -> Token:
        return self._tokens[self._at - 1]

    def _take(self) -> Token:
        self._at += 1
        return self._last

    def _since(self, start: int) -> Place:
        return Place(self._text, start, self._last.end)

    def _fail(self, reason: str, token: Token) -> NoReturn:
        raise FormulaError(reason, Place(self._text, token.start, token.end))

    def _expression(self, above: int = 0) -> Term:
        """A term whose operators all bind more tightly than `above`."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._fail(f"it nests beyond the limit of {MAX_DEPTH} deep", self._next)
        start = self._next.start
        left, previous, compared = self._operand(), "", None
        while True:
            is_implied = self._last.kind == "number" and (
                self._next.kind == "name" or self._next.text == "("
            )
            symbol = "*" if is_implied else self._next.text
            if _PRECEDENCE.get(symbol, 0) <= above:
                break
            if not is_implied:
                self._take()
            elif previous not in ("", "*"):
                reason = "this can be read in two ways. Write the *, and brackets where needed"
                self._fail(reason, self._next)
            if symbol in ("²", "³"):
                right = Term(self._since(self._last.start), 2.0 if symbol == "²" else 3.0)
                symbol = "**"
            else:
                right = self._expression(_PRODUCT if symbol == "**" else _PRECEDENCE[symbol])
            place = self._since(start)
            if compared is not None and symbol in _COMPARISONS:  # as in 0 < x < 1
                both = left, self._apply(symbol, place, [compared, right])
                left = self._apply("and", place, both)
            else:
                left = self._apply(symbol, place, [left, right])
            previous, compared = symbol, right if symbol in _COMPARISONS else None
        self._depth -= 1
        return left

    def _operand(self) -> Term:
        token = self._next
        if token.kind == "end":
            is_empty = len(self._tokens) == 1
            self._fail("write an expression, such as x * x" if is_empty else _ENDS_EARLY, token)
        if token.kind == "symbol" and token.text not in ("(", "-", "+", "not"):
            missing = f"a number or a name is missing before '{token.text}'"
            is_known = token.text in (*_PRECEDENCE, ")", ",")
            self._fail(missing if is_known else _stray(token), token)
        self._take()
        if token.kind == "number":
            if math.isinf(number := float(token.text)):
                self._fail("this number is too large", token)
            return Term(self._since(token.start), number)
        if token.kind == "name":
            return self._named(token)
        if token.text == "(":
            inner = self._expression()
            self._close(token)
            return inner
        inner = self._expression(_NOT if token.text == "not" else _SIGN)
        symbol = "negate" if token.text == "-" else token.text
        return inner if symbol == "+" else self._apply(symbol, self._since(token.start), [inner])

    def _named(self, token: Token) -> Term:
        if self._next.text == ".":
            self._dotted(token)
        if self._next.text == "(":
            return self._call(token)
        if token.text in NUMBERS:
            return Term(self._since(token.start), NUMBERS[token.text])
        return Term(self._since(token.start), name=token.text)

    def _dotted(self, first: Token) -> NoReturn:
        while self._next.text == "." and self._tokens[self._at + 1].kind == "name":
            self._at += 2
        last, reason = self._last.text, "a formula has no modules, attributes or methods"
        if self._last is first:
            self._fail(reason, self._next)
        if name := function_name("transpose" if last == "T" else last):
            reason += f". Write {name}({', '.join(FUNCTIONS[name].operands)})"
        elif last in CONSTANTS:
            reason += f". Write {last} alone"
        raise FormulaError(reason, self._since(first.start))

    def _call(self, token: Token) -> Term:
        if (name := function_name(token.text)) is None:
            is_short = len(token.text) < 3 or token.text in names_in(self._text)
            product = f" To multiply, write {token.text} * (...)."
            hint = product if is_short else suggestion(token.text, FUNCTIONS)
            if re.fullmatch(r"a(rc)?(sin|cos|tan)[h2]?", token.text):  # the near name would mislead
                hint = " Formulas have no inverse trigonometric functions."
            self._fail(f"there is no function '{token.text}'.{hint}", token)
        opening, given, keywords = self._take(), list[Term](), dict[str, Term]()
        while self._next.text != ")" and self._next.kind != "end":
            if self._next.kind == "name" and self._tokens[self._at + 1].text == "=":
                key = _OPTION_ALIASES.get(self._next.text, self._next.text)
                if key in keywords:
                    self._fail(f"'{key}' is given twice", self._next)
                self._at += 2
                keywords[key] = self._expression()
            elif keywords:
                self._fail("arguments without a name must come first", self._next)
            else:
                given.append(self._expression())
            if self._next.text != ",":
                break
            self._take()
        self._close(opening)
        place = self._since(token.start)
        if name in ("max", "min") and len(given) > 1 and not keywords:
            result, *others = given
            for other in others:
                result = self._apply(f"{name}imum", place, [result, other])
            return result
        return self._bound(name, place, given, keywords)

    def _bound(
        self, name: str, place: Place, given: Sequence[Term], keywords: Mapping[str, Term]
    ) -> Term:
        """A call, with each argument matched to an operand or an option."""
        function = FUNCTIONS[name]
        parameters = [*function.operands, *function.options]
        usage = f"Write {function.usage(name)}"
        if len(given) > len(parameters):
            raise FormulaError(f"{name} has too many arguments. {usage}", given[-1].place)
        for key, term in keywords.items():
            if key not in parameters[len(given) :]:
                fault = "is given twice" if key in parameters else f"is no argument of {name}"
                raise FormulaError(f"'{key}' {fault}. {usage}", term.place)
        arguments = {**dict(zip(parameters, given, strict=False)), **keywords}
        if name == "clip" and keywords:  # one bound is enough, if it is named
            arguments = {"min": Term(place, -math.inf), "max": Term(place, math.inf), **arguments}
        if lacking := [operand for operand in function.operands if operand not in arguments]:
            raise FormulaError(f"{name} lacks its argument '{lacking[0]}'. {usage}", place)
        options = {
            key: _option(key, default, arguments[key]) if key in arguments else default
            for key, default in function.options.items()
        }
        term = self._apply(name, place, [arguments[operand] for operand in function.operands])
        return replace(term, options=options) if options else term

    def _apply(self, name: str, place: Place, operands: Sequence[Term]) -> Term:
        numbers = [operand.number for operand in operands if operand.number is not None]
        if name in _ON_NUMBERS and len(numbers) == len(operands):
            return Term(place, _worked_out(name, numbers, place))
        if name in ("/", "//", "%") and operands[1].number == 0:
            raise FormulaError("this divides by 0", place)
        # The analysis then knows that the first is linear, and the second never negative.
        if name in ("**", "pow") and operands[1].number == 1:
            return operands[0]
        if name in ("**", "pow") and operands[1].number == 2:
            name, operands = "square", operands[:1]
        function = OPERATORS.get(name) or FUNCTIONS[name]
        return Term(place, function=function, operands=tuple(operands))

    def _close(self, opening: Token) -> None:
        if self._next.kind == "end":
            self._fail("this bracket is never closed", opening)
        if self._next.text != ")":
            self._unexpected()
        self._take()

    def _unexpected(self) -> NoReturn:
        """Explain a token that follows a complete term, and is no operator."""
        token, last = self._next, self._last
        if token.text == ")":
            self._fail("this bracket was never opened", token)
        if token.text == ".":
            self._fail("a formula has no attributes or methods", token)
        if token.kind == "symbol" and token.text not in ("(", "not"):
            self._fail(_stray(token), token)
        if last.kind == "name" and function_name(last.text):
            self._fail(f"{last.text} needs brackets, as in {last.text}(x)", last)
        self._fail(f"an operator such as * is missing before {token.text!r:.40}", token)


_ENDS_EARLY = "it ends where a number or a name should follow"


def _stray(token: Token) -> str:
    return advice_on(token) or f"{token.text!r:.40} has no meaning in a formula"


def _worked_out(name: str, numbers: Sequence[float], place: Place) -> float:
    """Arithmetic on plain numbers. They are floats, so even 9**9**9 takes no time."""
    try:
        number = _ON_NUMBERS[name](*numbers)
    except ZeroDivisionError:
        raise FormulaError("this divides by 0", place) from None
    except ValueError:
        number = math.nan
    except OverflowError:
        raise FormulaError("this number is too large", place) from None
    if math.isnan(number):
        raise FormulaError("this is not a real number", place)
    if math.isinf(number) and all(map(math.isfinite, numbers)):
        raise FormulaError("this number is too large", place)
    return number


def _option(name: str, default: object, term: Term) -> object:
    number = term.number
    if isinstance(default, bool):
        if number not in (0, 1):
            raise FormulaError(f"{name} must be True or False", term.place)
        return bool(number)
    if name == "axis":
        if number is None or not number.is_integer() or abs(number) > MAX_DEPTH:
            raise FormulaError("axis must be the number of one axis, such as -1", term.place)
        return int(number)
    if number is None or not math.isfinite(number) or (name == "limit" and number <= 0):
        kind = "positive" if name == "limit" else "plain"
        raise FormulaError(f"{name} must be a {kind} number, such as {default:.2g}", term.place)
    return number
