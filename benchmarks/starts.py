"""Times `gradloom train example:digits` from the start of its process to its first steps."""

import os
import statistics
import subprocess
import sys
import tempfile
import time


def _start(cache: str, device: str) -> tuple[float, float]:
    """Seconds until it reports its first steps, and the longest that it says nothing."""
    command = [sys.executable, "-m", "gradloom.app.cli", "train", "example:digits"]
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
    raise SystemExit(f"The digits example did not train. {line}")


def start_rows(device: str, rounds: int) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (_start(cache, device) for _ in range(rounds + 1))
    warm = [statistics.median(column) for column in zip(*later, strict=True)]
    return [
        [title, *(f"{seconds:.1f}" for seconds in figures)]
        for title, figures in (("First ever", first), ("Warm", warm))
    ]
