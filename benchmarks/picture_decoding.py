"""Times the first reading of a folder of photos against a plain loop over Pillow.

It counts the CPU time of all threads. Gradloom spreads that over up to four cores.

python -m benchmarks.picture_decoding
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.tables import print_table
from gradloom.core.base.dtypes import Array
from gradloom.core.data import read_table
from gradloom.core.document.images import ImageTransform
from gradloom.core.document.sources import ReadOptions

FOLDERS = {(4032, 3024): 8, (640, 480): 200}
"""How many photos of each width and height."""
SIDE, SHORT_SIDE, ROUNDS = 224, 256, 3


def write_photos(folder: Path, size: tuple[int, int], count: int) -> None:
    """Copies of one JPEG that has detail at every scale, as a photo does."""
    random, total = np.random.default_rng(0), np.zeros((*size[::-1], 3), np.float32)
    for step in (2, 8, 32, 128):
        noise = random.integers(0, 256, (size[1] // step, size[0] // step, 3), np.uint8)
        total += np.asarray(Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC)) / 4
    Image.fromarray(total.astype(np.uint8)).save(folder / "0.jpg", quality=85)
    for number in range(1, count):
        shutil.copy(folder / "0.jpg", folder / f"{number}.jpg")


def with_pillow(folder: Path) -> Array:
    rows = []
    for path in folder.iterdir():
        with Image.open(path) as image:
            width = SHORT_SIDE * image.width // image.height
            small = image.resize((width, SHORT_SIDE), Image.Resampling.BICUBIC)
        left, top = (width - SIDE) // 2, (SHORT_SIDE - SIDE) // 2
        rows.append(np.asarray(small.crop((left, top, left + SIDE, top + SIDE))))
    return np.stack(rows).transpose(0, 3, 1, 2)


def with_gradloom(folder: Path, is_exact: bool) -> Array:
    os.environ["GRADLOOM_DATA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder.parent)  # a first read
    transform = ImageTransform("crop", SHORT_SIDE, "bicubic", is_exact=is_exact)
    reading = ReadOptions(image_shape=(3, SIDE, SIDE), image_transform=transform)
    return read_table(folder, reading).columns[0].values


def timed(read: Callable[[], Array]) -> tuple[float, Array]:
    seconds = []
    for _ in range(ROUNDS):
        start, pixels = time.process_time(), read()
        seconds.append(time.process_time() - start)
    return min(seconds), pixels


def main() -> None:
    rows = []
    for size, count in FOLDERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "photos")).mkdir()
            write_photos(folder, size, count)
            plain, expected = timed(partial(with_pillow, folder))
            row = [f"{size[0]}×{size[1]}", f"{1e3 * plain / count:.3g}"]
            for is_exact in (True, False):
                seconds, pixels = timed(partial(with_gradloom, folder, is_exact))
                error = np.abs(pixels - expected.astype(np.int16)).mean()
                row.append(f"{1e3 * seconds / count:.3g} (off by {error:.2g})")
            rows.append(row)
    titles = ["Photos", "A loop over Pillow", "Exact", "Quick"]
    print_table("CPU ms a photo, and the mean difference in levels of 255", titles, rows)


if __name__ == "__main__":
    main()
