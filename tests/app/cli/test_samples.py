import csv
import json

import numpy as np
import pytest
from PIL import Image


def test_samples_are_saved_and_only_replace_samples(gradloom, tmp_path):
    for name in ("a.npy", "a.npy", "b.npy", "a.png", "a.png"):
        done = gradloom("generate", "example:gan", "--count", 6, "--seed", 2, "--out", name)
        assert done.status == 0
    assert "not been trained" in done.err
    samples = np.load("a.npy")
    np.testing.assert_array_equal(samples, np.load("b.npy"))
    with Image.open("a.png") as grid:
        first = np.array(grid)[2:50:6, 2:50:6]
    np.testing.assert_allclose(first, 255 * samples[0].reshape(8, 8), atol=0.51)
    np.save("mine.npy", np.arange(3))
    assert "overwrite" in gradloom("generate", "example:gan", "--out", "mine.npy").err
    assert np.load("mine.npy").tolist() == [0, 1, 2]
    assert gradloom("generate", "example:gan", "--out", "mine.npy", "--force").status == 0


def test_a_vae_of_a_table_gives_rows_in_the_tables_own_units(gradloom, tmp_path):
    rng = np.random.default_rng(0)
    kinds = rng.choice(["small", "large"], 200)
    grams = np.where(kinds == "small", 1000, 5000) + 100 * rng.normal(size=200)
    lines = (f"{kind},{mass:.1f}\n" for kind, mass in zip(kinds, grams, strict=True))
    (tmp_path / "t.csv").write_text("kind,grams\n" + "".join(lines))
    assert gradloom("new", "t.csv", "--generator", "vae", "--out", "t.json").status == 0
    assert gradloom("train", "t.json", "--epochs", 100, "--out", "t.json").status == 0
    rows = list(csv.DictReader(gradloom("generate", "t.json", "--seed", 0).out.splitlines()))
    for kind, usual in (("small", 1000), ("large", 5000)):
        masses = [float(row["grams"]) for row in rows if row["kind"] == kind]
        assert np.median(masses) == pytest.approx(usual, abs=500)
    assert json.loads(gradloom("generate", "t.json", "--count", 3, "--json").out)["shape"] == [3, 2]
    assert "being read" in gradloom("generate", "t.json", "--out", "t.csv").err
