import gzip
import io
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from gradloom.core.base import limits
from gradloom.core.base.errors import DataError, GradloomError
from gradloom.core.data.readers.arrays.files import is_idx
from gradloom.core.data.readers.arrays.reader import read_idx, read_npy, read_npz
from gradloom.core.data.readers.files import read_table
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.document.sources import ReadOptions

FASHION = Path("/usr/share/datasets/fashion-mnist")
GRID = np.arange(12).reshape(4, 3)
BYTES = np.random.default_rng(0).integers(0, 256, (4, 3, 6, 7), np.uint8)
IDX_CODES = {"u1": 8, "i1": 9, ">i2": 11, ">i4": 12, ">f4": 13, ">f8": 14}


def idx(array, dtype="u1"):
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_CODES[dtype], array.ndim, *array.shape)
    return header + array.astype(dtype).tobytes()


def npy_header(shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        stream, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return stream.getvalue()


def labels(column):
    return [column.labels[place] if place >= 0 else None for place in column.values]


def matrix(table):
    return np.stack([column.values for column in table.columns], axis=1)


@pytest.fixture
def npy(tmp_path):
    def read(array, kinds=None, only=None, **reading):
        np.save(tmp_path / "a.npy", array)
        return read_npy(ReadRequest(tmp_path / "a.npy", ReadOptions(**reading), kinds or {}, only))

    return read


@pytest.fixture
def npz(tmp_path):
    def read(*unnamed, kinds=None, **arrays):
        np.savez_compressed(tmp_path / "a.npz", *unnamed, **arrays)
        return read_npz(ReadRequest(tmp_path / "a.npz", kinds=kinds or {}))

    return read


@pytest.mark.parametrize("dtype", ["<f2", ">f4", ">f8", "g", ">i2", "u8", "i1", "?", "U3", "S3"])
@pytest.mark.parametrize("order", "CF")
def test_a_matrix_becomes_number_columns(npy, dtype, order):
    table = npy(GRID.astype(dtype, order=order))
    assert table.names == ["column 1", "column 2", "column 3"]
    assert matrix(table).dtype in (np.float32, np.float64)
    assert np.array_equal(matrix(table), GRID > 0 if dtype == "?" else GRID)


def test_large_whole_numbers_stay_exact(npy):
    assert npy(np.array([2**24 + 1, 3])).columns[0].values.tolist() == [2**24 + 1, 3]


def test_words_merge_their_spellings(npy):
    (column,) = npy(np.array(["b10", " Cat", "cat", "cat ", "NA", "b9"])).columns
    assert list(column.labels) == ["b9", "b10", "cat"]
    assert labels(column) == ["b10", "cat", "cat", "cat", None, "b9"]


@pytest.mark.parametrize("cells", [["1", "2", "oops", "4"], [1, 2, np.inf, 4]])
def test_a_stray_value_is_named_by_its_row(npy, cells):
    table = npy(np.array(cells))
    np.testing.assert_array_equal(table.columns[0].values, [1, 2, np.nan, 4])
    assert table.notes[0].startswith("Row 3, column 'x'")


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_the_fields_of_records_are_columns(npy):
    fields = [("体重", ">f4"), ("day", "M8[D]"), ("label", "U3"), ("pair", "i2", (2,))]
    table = npy(np.array([(1.5, "1970-01-03", "b", (1, 2)), (2, "NaT", "a", (3, 4))], fields))
    assert table.names == ["体重", "day", "pair 1", "pair 2", "label"]
    np.testing.assert_array_equal(matrix(table), [[1.5, 2, 1, 2, 1], [2, np.nan, 3, 4, 0]])
    assert table.suggested_target == "label"


def test_numbers_forced_to_categories_keep_numeric_order(npy):
    (column,) = npy(
        np.float32([10, 2, 0.1, np.nan, -999]), {"X": "category"}, missing=("-999",)
    ).columns
    assert list(column.labels) == ["0.1", "2", "10"]
    assert column.values.tolist() == [2, 1, 0, -1, -1]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (BYTES, BYTES),
        (BYTES.transpose(0, 2, 3, 1), BYTES),
        (BYTES.transpose(0, 2, 3, 1).astype(np.int64), BYTES),
        (BYTES[:, 0], BYTES[:, :1]),
        (BYTES[:, 0, ..., None] / 255, np.float32(BYTES[:, :1] / 255)),
        (np.concatenate([BYTES, np.full_like(BYTES[:, :1], 255)], 1).transpose(0, 2, 3, 1), BYTES),
        (np.zeros((2, 6, 7, 4), np.uint8), np.full((2, 3, 6, 7), 255, np.uint8)),
        (np.full((2, 8, 8), 0.5), np.full((2, 1, 8, 8), 0.5, np.float32)),
    ],
)
def test_stacks_of_pictures_are_channels_first(npy, stored, expected):
    table = npy(stored)
    (column,) = table.columns
    assert (column.name, column.kind) == ("image", "image")
    np.testing.assert_array_equal(column.values, expected, strict=True)
    assert table.reading.image_shape == expected.shape[1:]


def test_pictures_take_the_shape_asked_for(npy):
    red = np.zeros((2, 8, 8, 3), np.uint8)
    red[..., 0] = 200
    assert np.array_equal(
        npy(red, image_shape=(1, 4, 5)).columns[0].values, np.full((2, 1, 4, 5), 60)
    )
    grey = npy(red[..., 0] / 400, image_shape=(3, 4, 5)).columns[0].values
    np.testing.assert_allclose(grey, np.full((2, 3, 4, 5), 0.5))


def test_arrays_and_pictures_change_kind_where_the_shape_allows(npy):
    series = np.random.default_rng(0).normal(size=(4, 10, 10))
    assert npy(series).columns[0].kind == "array"
    assert npy(series, {"x": "image"}).columns[0].values.shape == (4, 1, 10, 10)
    assert npy(series.reshape(4, 100), {"x": "image"}).columns[0].values.shape == (4, 1, 10, 10)
    assert npy(BYTES[:, 0], {"image": "array"}).columns[0].values.shape == (4, 6, 7)
    with pytest.raises(DataError, match="cannot be read as pictures"):
        npy(np.zeros((2, 5, 5, 5)), {"x": "image"})


@pytest.mark.parametrize(
    ("x", "y"), [("x", "y"), ("X", "Y"), ("data", "target"), ("features", "labels")]
)
def test_usual_names_mark_the_target(npz, x, y):
    table = npz(**{y: GRID[:, :1] / 2, x: GRID})
    assert table.names == [f"{x} 1", f"{x} 2", f"{x} 3", y]
    assert table.suggested_target == y
    assert table.columns[-1].values.tolist() == [0, 1.5, 3, 4.5]


def test_unnamed_arrays_wide_features_and_one_hot_targets(npz):
    table = npz(np.ones((4, 100)), np.eye(3)[[2, 0, 1, 2]])
    assert [column.kind for column in table.columns] == ["array", "category"]
    assert labels(table.find(table.suggested_target)) == ["2", "0", "1", "2"]


def test_names_of_classes_and_features_are_used_and_misfits_noted(npz):
    names = {"feature_names": ["a", "b", "c"], "target_names": ["no", "yes"]}
    table = npz(data=GRID, target=[1, 0, 0, 1], version=2, weights=[1, 2], **names)
    assert table.names == ["a", "b", "c", "target"]
    assert labels(table.columns[-1]) == ["yes", "no", "no", "yes"]
    assert ["'version'" in table.notes[0], "'weights'" in table.notes[1]] == [True, True]


@pytest.mark.parametrize("pattern", ["{side}_{split}", "{split}_{side}", "{side}{split}"])
def test_splits_are_joined_and_remembered(npz, pattern):
    rows = {"test": [3], "train": [0, 1], "val": [2]}
    table = npz(
        **{
            pattern.format(side=side, split=split): array[rows[split]]
            for side, array in {"x": BYTES, "y": np.array([5, 7, 5, 7])}.items()
            for split in rows
        }
    )
    assert np.array_equal(table.find("image").values, BYTES)
    assert labels(table.find("y")) == ["5", "7", "5", "7"]
    assert {part: list(at) for part, at in table.parts.items()} == {"validation": [2], "test": [3]}


def test_a_split_may_lack_targets_and_a_lone_split_is_not_held_out(npz):
    table = npz(x_train=GRID[:3], y_train=[1, 2, 3], x_test=GRID[3:])
    assert table.find("y").is_missing.tolist() == [False, False, False, True]
    assert npz(x_test=GRID).parts == {}


def test_a_bare_file_takes_the_names_that_a_model_asks_for(npy):
    assert npy(GRID, only=["X 1", "X 2", "X 3"]).names == ["X 1", "X 2", "X 3"]
    assert npy(GRID, {"data": "array"}, only=["data"]).find("data").values.shape == (4, 3)
    assert "those after 'X 2' are not used" in npy(GRID, only=["X 1", "X 2"]).notes[0]


@pytest.mark.parametrize("stored", [BYTES[0], BYTES[0].transpose(1, 2, 0), BYTES[0, 0]])
def test_one_picture_is_one_row_for_a_model_of_pictures(npy, stored):
    expected = BYTES[:1] if stored.ndim == 3 else BYTES[:1, :1]
    table = npy(stored, {"image": "image"}, ["image"], image_shape=expected.shape[1:])
    assert np.array_equal(table.find("image").values, expected)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": GRID, "y": [1, 2]}, "'y' has 2 rows, but 'x' has 4"),
        ({"x_train": GRID, "x_test": GRID.T}, "must be alike"),
        ({"x": GRID * 1j}, "complex numbers"),
        ({"x": np.zeros((0, 3))}, "no rows"),
        ({}, "no arrays"),
    ],
)
def test_arrays_that_make_no_table_are_refused(npz, arrays, message):
    with pytest.raises(DataError, match=message):
        npz(**arrays)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_are_never_loaded(npy, npz, tmp_path):
    objects = np.array([Trap(tmp_path / "ran")])
    for read in (npy, npz):
        with pytest.raises(DataError, match="pickled"):
            read(objects)
    (tmp_path / "p.npy").write_bytes(pickle.dumps(objects))
    with pytest.raises(DataError, match="not in NumPy's npy format"):
        read_npy(ReadRequest(tmp_path / "p.npy"))
    assert not (tmp_path / "ran").exists()


def test_huge_headers_and_bombs_are_refused_before_allocating(tmp_path, monkeypatch):
    path = tmp_path / "huge"
    huge_idx = struct.pack(">HBB3I", 0, 8, 3, *[2**31] * 3)
    for read, content in [
        (read_npy, npy_header((10**9, 10**9))),
        (read_idx, huge_idx),
        (read_idx, gzip.compress(huge_idx)),
    ]:
        path.write_bytes(content)
        with pytest.raises(DataError, match="header promises"):
            read(ReadRequest(path))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy_header((5_000_000,)) + bytes(40_000_000))
    monkeypatch.setenv("GRADLOOM_DATA_CACHE_DIR", str(path / "nowhere"))
    monkeypatch.setattr(limits.require_memory, "__defaults__", (str, lambda: 10**6))
    with pytest.raises(GradloomError, match=r"Its array 'x' needs .* Nor can the data cache"):
        read_npz(ReadRequest(path))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["npy", "npz", "idx", "idx.gz"])
def test_cut_and_damaged_files_give_messages(tmp_path, form):
    path, stream = tmp_path / "file", io.BytesIO()
    (np.save if form == "npy" else np.savez_compressed)(stream, GRID)
    whole = {"idx": idx(GRID), "idx.gz": gzip.compress(idx(GRID))}.get(form, stream.getvalue())
    read = {"npy": read_npy, "npz": read_npz}.get(form, read_idx)
    generator = np.random.default_rng(0)
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(DataError):
            read(ReadRequest(path))
        path.write_bytes(whole[:place] + generator.bytes(1) + whole[place + 1 :])
        try:
            table = read(ReadRequest(path))
        except (GradloomError, OSError):
            continue
        if form in ("npz", "idx.gz"):  # these have checksums
            assert np.array_equal(matrix(table), GRID)


@pytest.mark.parametrize("dtype", IDX_CODES)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_idx_dtype(tmp_path, dtype, pack):
    values = GRID if dtype == "u1" else GRID - 5
    (tmp_path / "file").write_bytes(pack(idx(values, dtype)))
    assert is_idx(tmp_path / "file")
    assert np.array_equal(matrix(read_idx(ReadRequest(tmp_path / "file"))), values)


@pytest.mark.parametrize("content", [b"", b"a,b\n", gzip.compress(b"a,b\n"), b"\x1f\x8b", bytes(9)])
def test_other_files_are_not_idx(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert not is_idx(tmp_path / "file")


@pytest.mark.parametrize(
    "pair",
    [
        ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"),
        ("t10k-images.idx3-ubyte", "t10k-labels.idx1-ubyte"),
        ("X.npy", "y.npy"),
        ("x_train.npy", "y_train.npy"),
        ("cifar_trainX.npy", "cifar_trainY.npy"),
    ],
)
def test_either_file_of_a_pair_finds_the_other(tmp_path, pair):
    read = read_npy if pair[0].endswith("npy") else read_idx
    for name, array in zip(pair, (BYTES[:, 0], np.array([3, 1, 1, 2])), strict=True):
        if read is read_npy:
            np.save(tmp_path / name, array)
        else:
            (tmp_path / name).write_bytes((gzip.compress if "gz" in name else bytes)(idx(array)))
    np.save(tmp_path / "y_val.npy", np.zeros(4))
    for name in pair:
        table = read(ReadRequest(tmp_path / name))
        assert np.array_equal(table.find("image").values, BYTES[:, :1])
        assert labels(table.find(table.suggested_target)) == ["3", "1", "1", "2"]
        assert read(ReadRequest(tmp_path / name, table.reading)).names == table.names


def test_a_chosen_labels_file_is_used_and_named_in_errors(npy, tmp_path):
    answers = tmp_path / "answers.npy"
    with pytest.raises(GradloomError, match=r"answers\.npy goes with it"):
        npy(GRID, labels=answers)
    np.save(answers, ["a", "b", "a"])
    with pytest.raises(DataError, match=r"4 rows, but answers\.npy has 3"):
        npy(GRID, labels=answers)
    assert labels(npy(GRID[:3], labels=answers).find("label")) == ["a", "b", "a"]


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_a_folder_of_idx_files():
    table = read_table(FASHION)
    image, label = table.columns
    assert image.values.shape == (70_000, 1, 28, 28)
    assert np.array_equal(table.parts["test"], np.arange(60_000, 70_000))
    assert label.values[[0, 1, 2, 60_000, 60_001]].tolist() == [9, 0, 0, 9, 2]
    assert image.values[:60_000].mean() / 255 == pytest.approx(0.2860, abs=1e-4)
