"""What generating text gives. The window imports these, so they need no engine."""

from dataclasses import dataclass
from typing import NamedTuple

from gradloom.core.base.dtypes import Array

CANDIDATES = 8
"""How many an outlook lists."""


class Written(NamedTuple):
    """One token of a text."""

    id: int
    text: str
    """What it adds. A character of several tokens comes whole with the last of them."""


class Candidate(NamedTuple):
    """A token that could come next."""

    id: int
    text: str
    probability: float
    """By the model alone."""
    chance: float
    """Of being drawn, after the temperature and top-k."""


@dataclass(frozen=True, eq=False)
class Outlook:
    """What the model expects at one place of a text, and where it looks to tell."""

    place: int
    """The number of tokens before it."""
    candidates: list[Candidate]
    """The likeliest first. The token that stands there is always among them."""
    actual: int | None
    """The id of that token, unless the text ends here."""
    layers: list[str]
    attention: list[Array]
    """For each layer, (heads, tokens): the weights of the last tokens before the place."""
