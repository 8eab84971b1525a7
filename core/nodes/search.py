"""Fuzzy search by name: in part, by initials, or with a typo."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from typing import NamedTuple, TypeVar

from gradloom.core.nodes.declaration import NodeType

Key = TypeVar("Key")

_LEAST_LIKENESS = 0.74
_SHORTEST_GUESS = 3


class Closeness(IntEnum):
    WHOLE = 0
    START = 1
    INITIALS = 2
    PART = 3
    DESCRIBED = 4
    GUESSED = 5


class Match(NamedTuple):
    """How well a name fits a query. The better of two sorts first."""

    closeness: Closeness
    unlikeness: float = 0.0
    alias: str = ""
    """The other name that matched, if its own did not do as well."""


def match(query: str, name: str, aliases: Sequence[str] = (), words: str = "") -> Match | None:
    """How well a query finds a name, if at all.

    `words` describe the thing: the query finds it if each of its own starts one of them.
    """
    if not (typed := _plain(query)):
        return Match(Closeness.WHOLE)
    names = [(name, ""), *((alias, alias) for alias in aliases)]
    found = [hit._replace(alias=alias) for text, alias in names if (hit := _match(typed, text))]
    described = f" {name} {words}".casefold()
    if all(f" {word}" in described for word in query.casefold().split()):
        found.append(Match(Closeness.DESCRIBED))
    return min(found, default=None)


def match_type(query: str, declared: NodeType) -> Match | None:
    words = f"{declared.family.value} {declared.help}"
    return match(query, declared.name, declared.aliases, words)


def without_guesses(matches: dict[Key, Match]) -> dict[Key, Match]:
    """The matches, less the guesses if any has the typed name, beside which they are noise."""
    if all(found.closeness >= Closeness.DESCRIBED for found in matches.values()):
        return matches
    return {key: found for key, found in matches.items() if found.closeness < Closeness.GUESSED}


def _plain(text: str) -> str:
    return re.sub(r"[\s_·]+|(?<=\w)-", "", text.casefold())


def _match(typed: str, name: str) -> Match | None:
    plain = _plain(name)
    if plain == typed:
        return Match(Closeness.WHOLE)
    if plain.startswith(typed):
        return Match(Closeness.START)
    if typed == "".join(filter(str.isupper, name)).casefold():
        return Match(Closeness.INITIALS)
    if typed in plain:
        return Match(Closeness.PART)
    if not _SHORTEST_GUESS <= len(typed) <= 2 * len(plain):
        return None
    whole = SequenceMatcher(None, typed, plain).ratio()
    start = SequenceMatcher(None, typed, plain[: len(typed)]).ratio()
    letters = iter(plain)
    is_abbreviation = typed[0] == plain[0] and all(letter in letters for letter in typed)
    if is_abbreviation or max(whole, start) >= _LEAST_LIKENESS:
        has_same_letters = sorted(typed) == sorted(plain)
        return Match(Closeness.GUESSED, 0.0 if has_same_letters else 1 - (whole + start) / 2)
    return None
