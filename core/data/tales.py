"""Little tales that a grammar makes up, for the GPT example. They must never change."""

from gradloom.core.data.prose import prose_column
from gradloom.core.data.table import Table
from gradloom.core.nodes.initializers import unit_uniform

_SEED = 22

_WORDS = {
    "name": "Ada Ben Cleo Dora Emil Finn Greta Hugo Iris Jonas Kit Luna Milo Nora Otto Pia",
    "animal": "fox hare badger mouse crow frog goat hedgehog wolf duck beaver lamb",
    "other": "king miller witch giant sailor baker queen shepherd",
    "look": "little clever sleepy brave hungry proud gentle young",
    "colour": "red blue green golden silver white",
    "thing": "key bell kite hat lamp drum boat ring book spoon",
    "place": "river forest mill bridge well hill garden castle",
    "day": "morning evening night day",
}
# Each tale takes one sentence of each line. A word that comes again rewards looking back.
_SENTENCES = (
    (
        "Once there was a {look} {animal} called {name}.",
        "{name} the {animal} lived by the {place}.",
        "By the {place} lived a {look} {animal} called {name}.",
    ),
    (
        "One {day} {name} found a {colour} {thing}.",
        "One {day} {name} lost a {colour} {thing}.",
        "Every {day} {name} dreamed of a {colour} {thing}.",
    ),
    (
        '"That {thing} is mine," said the {other}.',
        'The {other} asked, "Is this your {thing}?"',
        "But the {other} wanted the {thing} too.",
    ),
    (
        "So they shared the {thing}, and the {other} was glad.",
        "Then the {other} laughed, and gave the {thing} away.",
        "In the end the {other} took the {thing} home.",
    ),
)


def tales(rows: int) -> Table:
    width = len(_WORDS) + len(_SENTENCES)
    draws = unit_uniform([_SEED], rows * width).reshape(rows, width).tolist()
    return Table([prose_column("\n".join(map(_tale, draws)).encode())])


def _tale(draws: list[float]) -> str:
    choices = [*map(str.split, _WORDS.values()), *_SENTENCES]
    picked = [
        among[int((1 - draw) * len(among))] for among, draw in zip(choices, draws, strict=True)
    ]
    words = dict(zip(_WORDS, picked, strict=False))
    return "".join(f"{sentence.format(**words)}\n" for sentence in picked[len(_WORDS) :])
