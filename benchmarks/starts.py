"""Times `gradloom train example:NAME` from the start of its process to its first steps."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

EXAMPLES = "digits", "cnn", "resnet", "transformer", "lstm"


def _start(example: str, cache: str, device: str) -> tuple[float, float]:
    """Seconds until it reports its first steps, and the longest that it says nothing."""
    command = [sys.executable, "-m", "gradloom.app.cli", "train", f"example:{example}"]
    own = {"GRADLOOM_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    started = spoke = time.perf_counter()
    silence, line = 0.0, ""
    with subprocess.Popen(
        [*command, "--epochs", "1", "--device", device],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | own,
        encoding="utf-8",
    ) as process:
        assert process.stdout is not None
        for line in process.stdout:
            now = time.perf_counter()
            silence, spoke = max(silence, now - spoke), now
            if line.startswith("Epoch"):
                process.communicate()
                return now - started, silence
    raise SystemExit(f"The {example} example did not train. {line}")


def start_rows(examples: Sequence[str], device: str, rounds: int) -> list[list[str]]:
    """For each example, a start with an empty cache and the median of those that follow it."""
    rows = []
    for example in examples:
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (_start(example, cache, device) for _ in range(rounds + 1))
        warm = [statistics.median(column) for column in zip(*later, strict=True)]
        rows += [
            [f"{example}, {title}", *(f"{seconds:.1f}" for seconds in figures)]
            for title, figures in (("first ever", first), ("warm", warm))
        ]
    return rows
