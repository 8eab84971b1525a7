"""Explanations in plain sentences, for the window and the terminal alike."""

import numpy as np

from gradloom.core.base.formatting import amount_text
from gradloom.core.explanations.records import Answer, Contributions, Explanation, Heat
from gradloom.core.tasks.metric import share_text

_NOTABLE_SHARE = 0.05
"""Of the greatest contribution. A smaller one is not worth a mention."""
_LEAST_PROBABILITY_CHANGE = 0.0005
_LONGEST_NAME = 40


def value_text(answer: Answer, value: float) -> str:
    return share_text(min(max(value, 0), 1)) if answer.labels else amount_text(value)


def contribution_text(answer: Answer, value: float) -> str:
    """With its sign. A probability's is in percentage points."""
    size = f"{100 * abs(value):.1f}" if answer.labels else amount_text(abs(value), 3)
    return "0" if not size.strip("0.") else ("+" if value > 0 else "-") + size


def unit_text(explained: Contributions) -> str:
    """What the contributions are measured in."""
    answer = explained.answer
    if explained.method == "reconstruction error":
        return "Part of the mean squared error"
    if answer.labels:
        return f"Percentage points for or against {_short(answer.name)}"
    return f"Effect on {answer.name}"


def sentence(explained: Explanation) -> str:
    reason = _of_heat(explained) if isinstance(explained, Heat) else _of_contributions(explained)
    return f"{claim(explained)} {reason}"


def claim(explained: Explanation) -> str:
    """The first part of the sentence, which is short enough for a caption."""
    answer = explained.answer
    if explained.method == "reconstruction error":
        return f"The reconstruction's mean squared error is {amount_text(answer.value, 3)}."
    if isinstance(explained, Heat):
        return f"{_answer_text(answer)}."
    typical = value_text(answer, explained.typical)
    start = "a typical row" + " without its text" * bool(explained.passages)
    start = "an empty text" if explained.is_only_text else start
    return f"{_answer_text(answer)}, against {typical} for {start}."


def faintest_word(explained: Contributions) -> float:
    """The size that a word's contribution must exceed to be worth a mention."""
    words = explained.ranked_words
    return _least_notable(explained.answer, words[0][1] if words else 0)


def _least_notable(answer: Answer, greatest: float) -> float:
    return max(_NOTABLE_SHARE * abs(greatest), _LEAST_PROBABILITY_CHANGE * bool(answer.labels))


def method_text(explained: Heat) -> str:
    if explained.node:
        return f"{explained.method} at '{explained.node}'"
    return (
        "Squared error"
        if explained.method == "reconstruction error"
        else explained.method.capitalize()
    )


def _answer_text(answer: Answer) -> str:
    name, value = _short(answer.name), value_text(answer, answer.value)
    if not answer.labels:
        return f"The model puts {name} at {value}"
    about = f"For {answer.places[answer.place]}, the" if len(answer.places) > 1 else "The"
    if answer.label == answer.predicted:
        # Of two classes, only a threshold makes the less likely one the answer.
        why = ", by the threshold" * (len(answer.labels) == 2 and answer.value < 0.5)
        return f"{about} model says {name} ({value}{why})"
    return f"{about} model puts the chance of {name} at {value}"


def _of_heat(explained: Heat) -> str:
    if explained.method == "reconstruction error":
        return "It misses most where the overlay is brightest."
    if explained.method == "saliency":
        if not explained.heat.any():
            return "No small change to a pixel alters that."
        return "That is most sensitive to the pixels where the overlay is brightest."
    if not explained.heat.any():
        return (
            "No part speaks for it."
            if explained.extent
            else f"{explained.method} finds no part that speaks for it."
        )
    verb = "speak for" if explained.answer.labels else "raise"
    return f"The brightest parts of the overlay {verb} it most."


def _of_contributions(explained: Contributions) -> str:
    answer, names, values = explained.answer, explained.names, explained.values
    if explained.method == "reconstruction error":
        return f"It misses {_short(explained.names[0])} most."
    if explained.is_only_text:
        if not (words := explained.ranked_words):
            return "There are no words to go by."
        names = tuple(f"“{_short(word)}”" for word, _ in words)
        values = np.array([value for _, value in words])
    else:
        names = tuple(map(_short, names))
    least = _least_notable(answer, values[0])
    movers = [
        f"{verb} most by {names[found[0]]}"
        for verb, sign in (("raised", 1), ("lowered", -1))[:: 1 if values[0] > 0 else -1]
        if len(found := np.flatnonzero(sign * values > least))
    ]
    unmoved = f"No {'word' if explained.is_only_text else 'column'} moves it."
    return f"It is {', and '.join(movers)}." if movers else unmoved


def _short(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
