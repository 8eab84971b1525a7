"""A preview of each kind, as a model might give it, and some that are awkward to draw."""

from dataclasses import replace

import numpy as np

from gradloom.core.evaluation.results import AxisRange, Surface
from gradloom.core.previews.records import (
    AttentionMaps,
    Bars,
    ClassScores,
    DecisionMap,
    FeatureMaps,
    HeatMap,
    Lines,
    NamedValues,
    Pictures,
    Tokens,
    UnitPlanes,
)

LONG = "a name that is very much too long to fit on any node <b>"


def surface(labels=("inner", "outer")):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-1:1:40j, -1:1:40j]
    points = rng.uniform(-1, 1, (200, 2))
    radii, margin = np.hypot(*points.T), np.hypot(x, y) - 0.7
    spans = AxisRange("width", -1, 1), AxisRange("height", -1, 1)
    if not labels:
        return Surface(*spans, margin + 0.7, None, points, radii, np.zeros(200, bool), ())
    sureness = 1 / (1 + np.exp(-12 * np.abs(margin)))
    classes, actual = (margin > 0).astype(int), (radii > 0.7).astype(int)
    return Surface(*spans, classes, sureness, points, actual, np.zeros(200, bool), labels)


def usual():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-1:1:16j, -1:1:16j]
    ring = np.exp(-30 * (np.hypot(x, y) - 0.6) ** 2)
    picture = (255 * ring[None]).astype(np.uint8)
    slopes = np.array([a * x + b * y + c / 3 for a, b, c in rng.normal(size=(16, 3))])
    units, steps = rng.normal(size=32), np.arange(30)
    wave = np.sin(steps / 3)
    attention = np.exp(rng.normal(size=(2, 8, 8)) + 3 * np.eye(8)[::-1])
    tokens, digits = tuple("31415926"), tuple("3141592653")
    return {
        "picture": Pictures((picture,)),
        "reconstruction": Pictures((picture, picture // 2), ("target", "rebuilt")),
        "maps": FeatureMaps(slopes * ring, 16, rng.normal(size=(16, 1, 3, 3))),
        "rectified maps": FeatureMaps(np.maximum(slopes * ring, 0)[:6], 6),
        "row": NamedValues(
            ("island", "bill_length_mm", "bill_depth_mm", "flipper_length_mm", "mass", "sex"),
            ("Torgersen", "39.1", "18.7", "181", "3,750", "male"),
            9,
        ),
        "text": Tokens(("my", "par", "cel", "is", "late"), (4, 90, 71, 8, 33), 5),
        "loss": NamedValues(("",), ("0.0528",), 1),
        "target": NamedValues(("species",), ("Chinstrap",), 1),
        "forecast": Lines(
            np.where([steps > 22, steps > 22, steps < 24], [0.8 * wave, wave, wave], np.nan),
            ("predicted", "true", "past"),
        ),
        "planes": UnitPlanes(np.tanh(2 * slopes), 32, (0.7, 0.3), np.zeros(16, bool)),
        "rectified planes": UnitPlanes(
            np.maximum(slopes, 0) * (np.arange(16) != 2)[:, None, None],
            32,
            (0.7, 0.3),
            np.arange(16) == 2,
        ),
        "decision": DecisionMap(surface(), (0.7, 0.3), "inner 93%"),
        "regression": DecisionMap(surface(()), (0.2, 0.8), "0.85"),
        "bars": Bars(units, 64, np.zeros(32, bool)),
        "rectified bars": Bars(np.maximum(units[:16], 0), 16, units[:16] < -0.7),
        "scores": ClassScores(("Chinstrap", "Adelie", "Gentoo"), np.array([0.59, 0.4, 0.01]), 1),
        "raw scores": ClassScores(
            ("7", "1", "4"), np.array([0.9, 0.1, 0]), 0, np.array([4, 1.8, -2]), "step 6 of 6"
        ),
        "four heads": AttentionMaps(np.tril(np.ones((4, 10, 10))) / 10, digits, digits),
        "attention": AttentionMaps(attention / attention.sum(-1, keepdims=True), tokens, tokens),
        "matrix": HeatMap(rng.normal(size=(8, 32))),
    }


def awkward():
    bad = np.array([1, np.nan, -np.inf, 3e38, -3e38, 0], np.float32)
    none = np.zeros(0)
    words = ("the", "<b>cat</b>", LONG, "", "a\nb", "{0}")
    return {
        "no pictures": Pictures(()),
        "a strip": Pictures((np.zeros((3, 1, 900), np.uint8),), (LONG,)),
        "no maps": FeatureMaps(np.zeros((0, 4, 4)), 0),
        "bad maps": FeatureMaps(np.resize(bad, (3, 1, 5)), 3, np.resize(bad, (3, 3, 1, 1))),
        "no values": NamedValues((), (), 0),
        "long values": NamedValues(words, words[::-1], 10**6),
        "no tokens": Tokens((), (), 0),
        "long tokens": Tokens(("שלום", *words), tuple(range(1 + len(words))), 10**6),
        "long value": NamedValues((LONG,), (LONG,), 1),
        "empty value": NamedValues(("",), ("",), 1),
        "no lines": Lines(np.zeros((2, 0)), ("a", "b")),
        "unknown lines": Lines(np.full((1, 4), np.nan), ("",)),
        "flat line": Lines(np.zeros((1, 5000)), (LONG,)),
        "bad lines": Lines(np.resize(bad, (6, 7)), words),
        "bad planes": UnitPlanes(np.resize(bad, (1, 2, 3)), 1, (np.nan, 7), np.zeros(1, bool)),
        "bad decision": DecisionMap(
            replace(surface((LONG, "")), confidence=np.full((40, 40), np.nan)), (-3, 9), LONG
        ),
        "no bars": Bars(none, 0, none),
        "zero bars": Bars(np.zeros(3, np.int64), 3, np.ones(3, bool)),
        "bad bars": Bars(bad, 6, np.zeros(6, bool)),
        "no scores": ClassScores((), none, None),
        "bad scores": ClassScores(words, bad, 5),
        "words": AttentionMaps(np.full((1, 6, 6), 1 / 6), words, words),
        "many heads": AttentionMaps(np.ones((12, 3, 50)), (), ()),
        "truth table": HeatMap(np.eye(2, dtype=bool)),
    }
