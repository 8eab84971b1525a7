"""Reads a saved file, which only looks like JSON: names are unescaped, and numbers can be nan."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError

_KEY = r'"(?:type|name|pre|post|shape|data|requires_grad|grad)"\s*:'
_OPENING = re.compile(r"\s*\[\s*\{\s*" + _KEY)
_LINE_LAYOUT = re.compile(r'\n[ \t]*"shape": \[[^\]\n]+\],?[ \t\r]*\n')
_ANY_KEY = re.compile(r'\s*"(\w+)"\s*:\s*')
_TEXT_TO_LINE_END = re.compile(rf'"(.*?)"(?=,?[ \t\r]*\n\s*(?:{_KEY}|\}}))', re.S)
_ESCAPED_TEXT = re.compile(r'"((?:[^"\\]|\\.)*)"(?=\s*(?:,\s*"\w+"\s*:|\}))')
_UNESCAPED_TEXT = re.compile(rf'"(.*?)"(?=\s*(?:,\s*{_KEY}|\}}))', re.S)
_LIST = re.compile(r'\[([^\[\]"]*)\]')
_WORD = re.compile(r"[\w.+-]+")
_MARK = re.compile(r"\s*([\[\]{},])")
# As the C runtimes of Windows spell them.
_NAN = re.compile(r"nan\(\w*\)|1\.#(?:IND|[QS]NAN)0*|null")
_INFINITY = re.compile(r"1\.#INF0*")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True, eq=False)
class SavedNode:
    """One node as the file holds it."""

    type: str
    name: str
    pre: tuple[int, ...]
    """The positions of its operands."""
    shape: tuple[int, ...]
    data: Array
    """Flat, like `grad`."""
    requires_grad: bool
    grad: Array


def is_neuzephyr(start: bytes) -> bool:
    return _OPENING.match(_decode(start[:4096])) is not None


def parse(data: bytes) -> list[SavedNode]:
    scanner = _Scanner(_decode(data))
    scanner.mark("[")
    nodes = [scanner.node()]
    while scanner.mark(",]") == ",":
        nodes.append(scanner.node())
    scanner.end()
    return nodes


def _decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        # A file that a JSON tool has rewritten has another layout, and real escapes.
        self._is_as_saved = _LINE_LAYOUT.search(text) is not None

    def mark(self, allowed: str) -> str:
        found = _MARK.match(self._text, self._at)
        if found is None or found[1] not in allowed:
            self._fail(" or ".join(f"'{mark}'" for mark in allowed))
        self._at = found.end()
        return found[1]

    def end(self) -> None:
        if self._text[self._at :].strip():
            raise FileError(f"More follows the end of its nodes, at line {self._line}.")

    def node(self) -> SavedNode:
        self.mark("{")
        found: dict[str, Any] = {}
        while not found or self.mark(",}") == ",":
            key = self._take(_ANY_KEY, "a key")[1]
            found[key] = self._value(key)
        for key in ("type", "name", "pre", "shape", "data"):
            if key not in found:
                raise FileError(
                    f"The NeuZephyr node that ends at line {self._line} has no '{key}'."
                )
        found.pop("post", None)  # it only repeats what `pre` says
        return SavedNode(**{"requires_grad": False, "grad": np.zeros(0), **found})

    def _value(self, key: str) -> object:
        if key in ("type", "name"):
            return self._string()
        if key == "requires_grad":
            flag = _FLAGS.get(self._take(_WORD, "true or false")[0])
            return self._fail("true or false") if flag is None else flag
        if key in ("data", "grad"):
            return self._numbers()
        if key not in ("pre", "post", "shape"):
            raise FileError(f"Line {self._line} has the key '{key:.40}', which NeuZephyr has not.")
        numbers = self._numbers()
        if not np.all((numbers >= 0) & (numbers < 2**31) & (numbers == np.floor(numbers))):
            self._fail(f"whole numbers from 0 in '{key}'")
        return tuple(map(int, numbers))

    def _string(self) -> str:
        if self._is_as_saved:
            return self._take(_TEXT_TO_LINE_END, "text in quotes")[1]
        if found := _ESCAPED_TEXT.match(self._text, self._at):
            with suppress(ValueError):
                text, self._at = str(json.loads(found[0])), found.end()
                return text
        return self._take(_UNESCAPED_TEXT, "text in quotes")[1]

    def _numbers(self) -> Array:
        listed = _INFINITY.sub("inf", _NAN.sub("nan", self._take(_LIST, "a list of numbers")[1]))
        try:
            return np.array([float(word) for word in listed.split(",")] if listed.strip() else [])
        except ValueError:
            self._fail("only numbers in the list")

    def _take(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        found = pattern.match(self._text, self._at) or self._fail(expected)
        self._at = found.end()
        return found

    @property
    def _line(self) -> int:
        return self._text.count("\n", 0, self._at) + 1

    def _fail(self, expected: str) -> NoReturn:
        if not re.search(r"\}[\s,]*\]$", self._text.rstrip()[-100:]):
            raise FileError("It is a NeuZephyr file that is cut short. Save or copy it again.")
        raise FileError(f"It is a damaged NeuZephyr file: line {self._line} needs {expected}.")
