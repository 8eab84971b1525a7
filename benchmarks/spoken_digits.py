"""Scores the starter for recordings, also on the test part saved as a user's own would be.

    python -m benchmarks.spoken_digits DIGITS.zip [--seeds 5]

The archive has WAV files in train/CLASS and test/CLASS. The starter learns through plain
`gradloom new` and `gradloom train`.
"""

import argparse
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks.table_starter import gradloom
from benchmarks.tables import print_table
from gradloom.core import ComputeGraph, predict
from gradloom.core.base.dtypes import Array


def forms(wave: Array, rate: int, random: np.random.Generator) -> Iterator[tuple[str, Array, int]]:
    """One recording in several ways, each with a name that ends as its file is to."""
    wide = soxr.resample(wave / np.abs(wave).max() / 2, rate, 44_100)
    padded = np.pad(wide, random.integers(4000, 44_100, 2))
    noise = random.normal(0, wide.std() / 10, len(padded))
    yield "As it is.wav", wave, rate
    yield "Soft, padded stereo at 44.1 kHz.flac", padded[:, None] * [0.05, -0.05], 44_100
    yield "Padded.mp3", padded, 44_100
    yield "At 44.1 kHz.ogg", wide, 44_100
    yield "Padded, in noise 20 dB below.wav", padded + noise, 44_100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options, random = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        unpacked, saved, graph = (Path(scratch, name) for name in ("set", "forms", "graph.json"))
        shutil.unpack_archive(options.archive, unpacked)
        paths = sorted(unpacked.glob("**/test/*/*.wav"))
        classes = np.array([path.parent.name for path in paths])
        for number, path in enumerate(paths):
            for name, wave, rate in forms(*soundfile.read(path), random):
                (saved / name).mkdir(parents=True, exist_ok=True)
                soundfile.write(saved / name / f"{number}{Path(name).suffix}", wave, rate)
        scores: dict[str, list[float]] = {folder.name: [] for folder in sorted(saved.iterdir())}
        seconds = []
        for seed in range(options.seeds):
            gradloom("new", options.archive, "--seed", seed, "--out", graph, "--force")
            start = time.process_time()
            gradloom("train", graph, "--device", "cpu", "--out", graph)
            seconds.append(time.process_time() - start)
            for name, found in scores.items():
                with warnings.catch_warnings(action="ignore"):  # of long recordings
                    answers = predict(ComputeGraph.load(graph), saved / name)
                found.append(float(np.mean(np.asarray(answers).astype(str) == classes)))
    rows = [
        (name, *(f"{figure:.3f}" for figure in (np.mean(found), min(found), max(found))))
        for name, found in scores.items()
    ]
    print_table("Test accuracy", ("Test recordings", "Mean", "Lowest", "Highest"), rows)
    print(f"Training took a median of {np.median(seconds):.1f} s of processor time.")


if __name__ == "__main__":
    main()
