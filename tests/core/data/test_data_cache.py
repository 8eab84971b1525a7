"""The data cache, and the readers on top of it. What is read without it is the oracle."""

import errno
import gc
import os
import shutil
import signal
import sys
import threading
import time
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from PIL import Image

from gradloom.core.base.array_cache import Entry, cached, is_on_disk, new_array
from gradloom.core.base.array_cache.folder import data_cache_folder, delete_unused
from gradloom.core.base.errors import DataError
from gradloom.core.data import read_table
from gradloom.core.data.readers.arrays import files as array_files
from gradloom.core.data.readers.images import stack
from gradloom.core.data.readers.tables import text
from gradloom.core.data.table import as_labels
from gradloom.core.document.sources import ReadOptions

SIZE = 100_000
posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs locks and modes.")


class Maker:
    """Makes entries that are filled with their keys, and lists those that it had to make."""

    def __init__(self):
        self.made = []

    def __call__(self, key, files=None, meanwhile=lambda: None):
        def make():
            self.made.append(key)
            array = new_array((SIZE,), np.uint8)
            array[:] = key
            meanwhile()
            return Entry({"a": array}, {"key": key})

        entry = cached(key, make, files)
        assert entry.facts == {"key": key}
        assert (entry.arrays["a"] == key).all()
        return entry.arrays["a"]


@pytest.fixture
def get(all_data_is_large):
    all_data_is_large()
    return Maker()


def kept(pattern="*.array"):
    return sorted(data_cache_folder().glob(pattern))


def let_go():
    """Waits for the thread that closes mapped files."""
    time.sleep(0.03)


def test_an_entry_is_made_once_and_again_after_any_change_of_its_file(get, tmp_path):
    (file := tmp_path / "file").write_bytes(b"first")
    array = get(1, [file])
    get(1, [file])
    assert get.made == [1]
    assert is_on_disk(array)
    assert not array.flags.writeable
    status = file.stat()
    time.sleep(0.02)
    file.write_bytes(b"other")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    get(1, [file])
    assert len(get.made) == 1 + (sys.platform != "win32")


def test_what_changes_while_it_is_read_is_not_kept(get, tmp_path):
    (file := tmp_path / "file").write_bytes(b"first")
    get(1, [file], lambda: file.write_bytes(b"longer"))
    assert not kept("*")


@posix
def test_the_least_recently_used_goes_first_but_never_what_is_in_use(get, monkeypatch):
    monkeypatch.setenv("GRADLOOM_DATA_CACHE_GB", str(3.5 * SIZE / 1e9))
    in_use = get(1)
    for key in (2, 3, 2, 4):
        get(key)
        let_go()
    assert len(kept()) == 3
    for key in (1, 2, 4):
        get(key)
    assert get.made == [1, 2, 3, 4]
    assert not delete_unused(next(path for path in kept() if path.read_bytes()[0] == in_use[0]))


def test_more_than_the_limit_is_used_from_disk_and_not_kept(get, monkeypatch):
    monkeypatch.setenv("GRADLOOM_DATA_CACHE_GB", "0")
    assert is_on_disk(get(1))
    gc.collect(0)
    assert not kept("*.index")
    monkeypatch.setenv("GRADLOOM_DATA_CACHE_GB", "lots")
    with pytest.raises(DataError, match="must be a number of gigabytes"):
        get(2)


@posix
def test_it_can_be_deleted_at_any_time(get):
    array = get(1)
    get(2, meanwhile=lambda: shutil.rmtree(data_cache_folder()))
    assert (array == 1).all()
    for key in (1, 2, 1, 2):
        get(key)
    assert get.made == [1, 2, 1, 2]


@pytest.mark.parametrize("pattern", ["*.array", "*.index"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: bytes(len(b))])
def test_a_damaged_file_is_made_again(get, pattern, damage):
    get(1)
    let_go()
    (path,) = kept(pattern)
    path.write_bytes(damage(path.read_bytes()))
    get(1)
    get(1)
    assert get.made == [1, 1]


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_leaves_nothing_that_is_used_or_stays(get):
    if not (child := os.fork()):
        try:
            get(1, meanwhile=lambda: os.kill(os.getpid(), signal.SIGKILL))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    (left,) = kept()
    (own := data_cache_folder() / "mine.array").touch()
    get(1)
    assert get.made == [1]
    assert not left.exists()
    assert own.exists()


@posix
def test_two_at_once_make_it_once(get):
    other = threading.Thread(target=get, args=[1])  # its locks are as another process's
    get(1, meanwhile=lambda: (other.start(), time.sleep(0.05)))
    other.join()
    assert get.made == [1]


@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_without_a_disk_memory_serves(get, monkeypatch, tmp_path, trouble):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if trouble == "full":
        monkeypatch.setattr(os, "posix_fallocate", refuse, raising=False)
    else:
        (tmp_path / "file").touch()
        monkeypatch.setenv("GRADLOOM_DATA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert not is_on_disk(get(1))
    assert not kept("*")
    np.save(tmp_path / "x.npy", array := np.arange(240, dtype=np.uint8).reshape(2, 8, 5, 3))
    pixels = read_table(tmp_path / "x.npy").columns[0].values
    np.testing.assert_array_equal(pixels, array.transpose(0, 3, 1, 2))
    assert is_on_disk(pixels) == (trouble == "read-only")  # which is known beforehand


@posix
def test_it_is_private(get, monkeypatch, tmp_path):
    monkeypatch.setenv("GRADLOOM_DATA_CACHE_DIR", str(tmp_path / "new"))
    get(1)
    assert not any(path.stat().st_mode & 0o077 for path in [data_cache_folder(), *kept("*")])


def write_sources(folder):
    random = np.random.default_rng(0)
    pixels, labels = random.integers(0, 256, (12, 9, 8, 3), np.uint8), np.arange(12) % 3
    np.savez_compressed(
        folder / "splits.npz",
        x_test=pixels[:4],
        y_train=labels[4:],
        x_train=pixels[4:],
        y_test=labels[:4],
    )
    np.savez(folder / "alpha.npz", x=random.random((12, 8, 8, 4)), y=np.eye(3)[labels])
    odd = random.normal(size=(12, 5, 7))
    odd[3, 2, 1] = odd[7, 0, 0] = np.inf
    np.save(folder / "fortran.npy", np.asfortranarray(odd.astype(">f4")))
    np.save(folder / "columns.npy", random.integers(-9, 9, (12, 4), np.int16))
    np.save(folder / "records.npy", np.array([(1.5, "a"), (2, "b")], [("n", "f2"), ("w", "U1")]))
    rows = [f"{n * 5}%;{n},5;{'ab'[n % 2]};2024-01-{n + 13}T08:00+02:00" for n in range(12)]
    (folder / "table.csv").write_text("\n".join(["share;size;kind;day", *rows, "x;;a;"]))
    pl.DataFrame({"n": labels, "x": odd[:, 2, 1], "w": list("abc" * 4)}).write_parquet(
        folder / "table.parquet"
    )
    for row, picture in enumerate(pixels):
        (place := folder / "pictures" / f"class {row % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture if row else picture[..., 0]).save(place / f"{row}.png")
    (place / "broken.png").write_bytes(b"no")
    return sorted(folder.iterdir())


def described(table):
    def of(column):
        plain = (getattr(column, f.name) for f in fields(column) if f.name != "typed")
        return [
            (v.dtype, v.tolist())
            if isinstance(v, np.ndarray)
            else list(v)
            if isinstance(v, tuple)
            else v
            for v in plain
        ]

    labelled = [as_labels(column) for column in table.columns if column.typed]
    parts = {part: rows.tolist() for part, rows in table.parts.items()}
    columns = [of(column) for column in (*table.columns, *labelled)]
    return repr((columns, table.reading, list(table.notes), list(table.row_names), parts))


def test_every_format_reads_the_same_from_the_cache_and_is_decoded_once(
    tmp_path, all_data_is_large, monkeypatch
):
    paths = write_sources(tmp_path)
    expected = [described(read_table(path)) for path in paths]
    assert not kept("*")
    all_data_is_large()
    assert [described(read_table(path)) for path in paths] == expected
    for module, decoder in ((array_files, "_filled"), (stack, "_Decoding"), (text, "read")):
        monkeypatch.setattr(module, decoder, None)
    tables = list(map(read_table, paths))
    assert list(map(described, tables)) == expected
    assert all(is_on_disk(table.columns[0].values) for table in tables if table.rows > 2)


def test_a_choice_of_columns_takes_over_the_whole_table(tmp_path, all_data_is_large, monkeypatch):
    (path := tmp_path / "rows.csv").write_text("a,b,c\n" + "1.5,x,10\n2,y,20\n" * 9)
    choices = [({"a": "number", "b": "category"}, ["a", "b"]), ({"c": "category"}, ["c"])]
    expected = [described(read_table(path, None, *choice)) for choice in choices]
    all_data_is_large()
    read_table(path)
    assert [described(read_table(path, None, *choice)) for choice in choices] == expected
    monkeypatch.setattr(text, "read", None)
    assert read_table(path, None, {}, ["b"]).names == ["b"]


def test_split_pictures_are_held_once_as_bytes(tmp_path, all_data_is_large):
    write_sources(tmp_path)
    all_data_is_large()
    pixels = read_table(tmp_path / "splits.npz").columns[0].values
    assert sum(path.stat().st_size for path in kept()) == pixels.size + 12 * 8


def test_other_options_and_other_pictures_are_noticed(tmp_path, all_data_is_large):
    write_sources(tmp_path)
    all_data_is_large()
    for missing, gaps in (((), 0), (("a",), 7)):
        table = read_table(tmp_path / "table.csv", ReadOptions(missing=missing))
        assert table.find("kind").is_missing.sum() == gaps
    for name in ("pictures", "splits.npz"):
        for shape in ((3, 6, 6), (1, 6, 6), (3, 5, 6)):
            table = read_table(tmp_path / name, ReadOptions(image_shape=shape))
            assert table.columns[0].values.shape == (12, *shape)
    assert read_table(tmp_path / "pictures").columns[0].values[0].any()
    Image.new("RGB", (8, 9)).save(tmp_path / "pictures" / "class 0" / "0.png")
    assert not read_table(tmp_path / "pictures").columns[0].values[0].any()
    (tmp_path / "pictures" / "class 0" / "0.png").unlink()
    assert read_table(tmp_path / "pictures").rows == 11
