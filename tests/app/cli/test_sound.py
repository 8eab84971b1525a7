"""A folder of recordings, from `data` to the exports."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from gradloom.core.exchange.sounds import LOADER_KEY
from tests.core.data.test_sound import note, save


def test_a_folder_becomes_a_model_that_answers_for_any_recording(gradloom):
    random = np.random.default_rng(0)
    for name, pitch in ("high", 700), ("low", 300):
        for number in range(10):
            wave = note(pitch * random.uniform(0.9, 1.1), seconds=random.uniform(0.15, 0.3))
            save(Path("notes", name, f"{number}.wav"), wave)
        wave = np.pad(note(pitch, 44_100), (50_000, 9000))[:, None] * [0.2, -0.2]
        save(Path("own", name, "take.mp3"), wave, 44_100)
    paths = ["own/high/take.mp3", "own/low/take.mp3"]
    shown = gradloom("data", "notes").out.splitlines()
    assert "s at 8 kHz" in shown[2]
    assert shown[-1].split() == ["high", "low"]

    gradloom("new", "notes", "--out", "model.json")
    assert json.loads(gradloom("check", "model.json", "--json").out)["findings"] == []
    gradloom("train", "model.json", "--epochs", 30, "--out", "trained.json")
    archive = shutil.make_archive("own", "zip", "own")
    assert json.loads(gradloom("evaluate", "trained.json", archive, "--json").out)["accuracy"] == 1
    assert (
        gradloom("predict", "trained.json", paths[1]).out.splitlines()[1].startswith("take.mp3,low")
    )
    lines = gradloom("predict", "trained.json", "own", "--probabilities").out.splitlines()
    ours = np.array([line.split(",")[-2:] for line in lines[1:]], float)

    def assert_same(scores):
        shares = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(shares, ours, atol=1e-4)

    gradloom("convert", "trained.json", "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession("model.onnx")
    exec(session.get_modelmeta().custom_metadata_map[LOADER_KEY], loader := {})
    assert_same(session.run(None, {"sound": np.stack(list(map(loader["load_sound"], paths)))})[0])

    pytest.importorskip("torch")
    gradloom("convert", "trained.json", "model.py")
    script = runpy.run_path("model.py")
    model = script["load_model"]()
    assert_same(model(script["prepare"]({"sound": paths})).detach().numpy())
    assert script["predict"](model, paths) == ["high", "low"]
