"""Graphs whose tensors lie in a safetensors file beside them."""

import errno
import itertools
import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from gradloom.core.api.compute_graph import ComputeGraph
from gradloom.core.base import mapped
from gradloom.core.base.dtypes import DTYPES, numpy_dtype
from gradloom.core.base.errors import DataError, FileError
from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord
from gradloom.core.document.state import Moments
from gradloom.core.document.weights import same_bits
from gradloom.core.exchange.files import open_model, write_model
from gradloom.core.formats import disk, tensor_files
from gradloom.core.formats.document_file import load_document, remove_document, save_document
from gradloom.core.formats.safetensors_file import open_safetensors
from gradloom.core.graph.keys import LeafKey

SAMPLE = Path(__file__).with_name("paired.gradloom.json")

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, or to move a mapped file")


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(mapped, "LARGE_BYTES", 500)
    monkeypatch.setattr(mapped, "_BLOCK_BYTES", 100)
    monkeypatch.setattr(os, "fsync", lambda _: None)


def drawn(seed, shape=(20, 10)):
    return np.random.default_rng(seed).random(shape, np.float32)


def holding(*arrays):
    document = Document()
    for array in arrays:
        settings = {"shape": array.shape, "dtype": "float32"}
        document.values.put(LeafKey(document.graph.add_node("Parameter", None, settings).id), array)
    document.graph.connect(0, document.graph.add_node("Output").id, 0)
    return document


def saved(path, seed):
    save_document(holding(drawn(seed)), path)
    return path


def seed_in(path):
    array = load_document(path).values[LeafKey(0)]
    return next(seed for seed in range(9) if np.array_equal(array, drawn(seed)))


def packs(folder):
    return sorted(folder.glob("*.safetensors"))


@pytest.fixture
def path(tmp_path):
    return saved(tmp_path / "net.gradloom.json", 0)


def test_the_sample_opens_and_its_tensors_are_written_the_same(tmp_path):
    document = load_document(SAMPLE)
    assert np.array_equal(document.values[LeafKey(0)], np.arange(72.0).reshape(8, 9))
    assert np.array_equal(document.values[LeafKey(1)], np.arange(72.0).reshape(8, 9).T)
    save_document(document, tmp_path / SAMPLE.name)
    (file,) = packs(tmp_path)
    assert file.read_bytes() == SAMPLE.with_name(file.name).read_bytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_bit_survives_in_any_memory_order(dtype, tmp_path):
    raw = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, 8 * 21 * 9, np.uint8)
    array = raw.view(numpy_dtype(dtype)).reshape(21, -1, 3)
    views = array, array[::-1], array[1:].T, array[:, :, 1], array[None], array[:0]
    save_document(holding(*views), tmp_path / "a.json")
    assert len(packs(tmp_path)) == 1
    for key, value in load_document(tmp_path / "a.json").values.items():
        view = views[key.node_id]
        assert (value.dtype, value.shape, value.tobytes()) == (
            view.dtype,
            view.shape,
            view.tobytes(),
        )


def test_a_tensor_is_stored_once_whatever_shares_it(tmp_path):
    start, trained, moment = (drawn(seed, (400, 320)) for seed in range(3))
    document = holding(trained, trained.copy(), trained.copy().T)
    document.values.put(LeafKey(0).start, start)
    document.moments.put(LeafKey(0), Moments(1, (moment, moment.copy())))
    for number in (1, 2):
        setup = document.without_history()
        setup.values.put(LeafKey(1), start.copy())
        document.runs.keep(RunRecord(number, "Run", setup, is_pinned=True))
    save_document(document, tmp_path / "a.json")
    stored = load_file(*packs(tmp_path)).values()
    assert sorted(a.tobytes() for a in stored) == sorted(
        a.tobytes() for a in (start, trained, moment)
    )
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.01 * 3 * start.nbytes
    again = load_document(tmp_path / "a.json")
    assert np.array_equal(again.values[LeafKey(2)], trained.T)
    assert again.runs[2].setup.values[LeafKey(1)] is again.values[LeafKey(0).start]
    for array in again.weights.arrays():
        assert (mapped.is_mapped(array), array.flags.writeable) == (True, False)
        assert array.ctypes.data % 64 == 0


def test_saving_over_an_open_file_leaves_one_pair(path):
    opened, (first,) = load_document(path), packs(path.parent)
    stamp = disk.stamp_of(first)
    opened.positions.put(0, (1.0, 2.0))
    save_document(opened, path)
    assert disk.stamp_of(first) == stamp
    saved(path, 1)
    assert np.array_equal(opened.values[LeafKey(0)], drawn(0))
    if os.name == "posix":
        assert len(list(path.parent.iterdir())) == 2
        save_document(holding(drawn(0, (2,))), path)
        assert list(path.parent.iterdir()) == [path]


def test_a_file_that_cannot_be_removed_yet_goes_with_a_later_save(path, monkeypatch):
    """As on Windows, while it is mapped."""
    (old,), unlink = packs(path.parent), Path.unlink

    def refuse(self, missing_ok=False):
        if self == old:
            raise PermissionError(errno.EACCES, "In use")
        unlink(self, missing_ok)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", refuse)
        for seed in (1, 2, 3):
            assert seed_in(saved(path, seed)) == seed
        assert (len(packs(path.parent)), len(list(path.parent.iterdir()))) == (2, 4)
    saved(path, 3)
    assert len(list(path.parent.iterdir())) == 2


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_moment_loses_nothing_and_leaves_nothing(path):
    def save_until(moment):
        changes = itertools.count()

        def watch(event, details):
            is_change = event in ("os.rename", "os.remove", "os.chmod")
            if (is_change or (event == "open" and details[2] & os.O_CREAT)) and next(
                changes
            ) == moment:
                os._exit(9)

        sys.addaudithook(watch)
        saved(path, 1)

    outcomes = []
    for moment in itertools.count():
        if not (child := os.fork()):
            try:
                save_until(moment)
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1]
        outcomes.append(seed_in(path))
        saved(path, 0)
        assert len(list(path.parent.iterdir())) == 2
        if not was_killed:
            break
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(0), outcomes.count(1)) > 2


@pytest.mark.parametrize("written", [0, 1])
def test_a_full_disk_changes_nothing(path, monkeypatch, written):
    before, files = {file: file.read_bytes() for file in path.parent.iterdir()}, itertools.count()

    def fill_up(descriptor):
        if not os.path.isdir(descriptor) and next(files) == written:  # noqa: PTH112
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(FileError, match=r"^Cannot save '[^']*'\. No space left on device\.$"):
        saved(path, 1)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


@pytest.mark.parametrize("name", ["backup.json", "net.gradloom.json~", "old"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_copy_of_the_graph_file_alone_keeps_its_tensors(path, name, encoding):
    copy = path.with_name(name)
    copy.write_text(json.dumps(json.loads(path.read_bytes()), sort_keys=True, indent=9), encoding)
    saved(path, 1)
    assert (seed_in(copy), seed_in(path)) == (0, 1)
    remove_document(copy)
    assert len(list(path.parent.iterdir())) == 2


@pytest.mark.parametrize("carry", [shutil.copy, shutil.move])
def test_a_pair_is_found_under_other_names(path, carry):
    other = path.with_name("other.json")
    carry(*packs(path.parent), path.with_name("other.safetensors"))
    carry(path, other)
    assert seed_in(other) == 0
    saved(path, 1)
    assert seed_in(other) == 0
    saved(other, 2)
    assert (seed_in(path), seed_in(other), len(packs(path.parent))) == (1, 2, 2)


def test_save_as_makes_a_pair_of_its_own(path):
    other = path.with_name("other.json")
    save_document(load_document(path), other)
    saved(path, 1)
    assert (seed_in(other), len(packs(path.parent))) == (0, 2)


def test_the_tensors_of_a_graph_that_has_moved_away_stay(path, tmp_path_factory):
    away = shutil.move(path, tmp_path_factory.mktemp("away"))
    saved(saved(path, 1), 2)
    shutil.move(away, path)
    assert seed_in(path) == 0


def foreign(file):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(file.parent)
        Path("other").mkdir()
        shutil.move(*packs(saved(Path("other/net.json"), 1).parent), file)


DAMAGE = {
    "is not in": Path.unlink,
    "is empty": lambda file: file.write_bytes(b""),
    "inside its header": lambda file: os.truncate(file, 40),
    "cut short: it has": lambda file: os.truncate(file, file.stat().st_size - 1),
    "did not finish": lambda file: file.write_bytes(file.read_bytes()[:-99] + bytes(99)),
    "not a safetensors file": lambda file: file.write_text("<html>Not found</html>"),
    "Git LFS": lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "not saved with this graph": lambda file: save_file({"weight": drawn(0)}, file),
    "another graph": foreign,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_graph_opens_without_a_bad_tensor_file_and_is_not_saved_over(path, cause):
    (file,), text = packs(path.parent), path.read_bytes()
    sound = file.read_bytes()
    DAMAGE[cause](file)
    with pytest.warns(UserWarning, match=f"'{file.name}'.*{cause}"):
        graph = ComputeGraph.load(path)
    with pytest.raises(DataError, match=file.name):
        graph.forward()
    with pytest.raises(FileError, match=file.name):
        write_model(holding(drawn(1)), path, "gradloom")
    file.write_bytes(sound)
    with pytest.raises(FileError, match="opened without its weights"):
        graph.save(path)
    assert (path.read_bytes(), seed_in(path)) == (text, 0)


def test_a_copy_without_its_tensor_file_does_not_replace_the_whole_pair(path):
    trained = load_document(path)
    trained.progress = replace(trained.progress, step=1)
    save_document(trained, path)
    (elsewhere := path.with_name("elsewhere")).mkdir()
    copy = open_model(shutil.copy(path, elsewhere)).document
    with pytest.raises(FileError, match="holds trained weights"):
        write_model(copy, path, "gradloom")
    assert seed_in(path) == 0


def test_a_reset_lets_a_graph_without_its_tensors_go_on(path):
    packs(path.parent)[0].unlink()
    document = open_model(path).document
    save_document(document, path.with_name("copy.json"))
    assert (
        "saved while its tensor file was missing"
        in open_model(path.with_name("copy.json")).notes[0]
    )
    document.reset_training()
    write_model(document, path.with_name("new.json"), "gradloom")
    write_model(document, path.with_name("new.safetensors"), "safetensors")
    with pytest.raises(FileError, match="opened without its weights"):
        save_document(document, path)


def test_a_tensor_file_is_neither_a_model_nor_a_place_to_export_to(path):
    with pytest.raises(FileError, match="Open the graph file beside it"):
        open_model(*packs(path.parent))
    with pytest.raises(FileError, match="tensor file of a graph"):
        write_model(load_document(path), *packs(path.parent), "safetensors")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"name": "net.', '"name": "../net.', r"tensor_files\[0\].name"),
        ('"stored": "', '"stored": "x', "No file in 'tensor_files' has"),
        ('[20, 10], "stored"', '[10, 20], "stored"', r"tensor file holds float32 \(20, 10\)"),
    ],
)
def test_an_edited_reference_is_refused(path, old, new, cause):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(FileError, match=cause):
        load_document(path)


@posix_only
def test_a_file_cut_short_while_it_is_open_is_not_read(path):
    document, graph = load_document(path), ComputeGraph.load(path)
    os.truncate(*packs(path.parent), 0)
    with pytest.raises(FileError, match="cut short"):
        graph.forward()
    with pytest.raises(FileError, match="cut short"):
        save_document(document, path)


def test_a_shared_folder_gets_only_the_tensors_that_changed(path, tmp_path_factory):
    folder, body = tmp_path_factory.mktemp("shared"), load_document(path).values[LeafKey(0)]
    for seed in (1, 2):
        save_document(holding(body, drawn(seed)), folder / f"{seed}.json", is_shared=True)
    assert [len(load_file(file)) for file in packs(folder)] == [1, 1, 1]
    assert any(file.samefile(*packs(path.parent)) for file in packs(folder))
    (folder / "1.json").unlink()
    tensor_files.remove_unneeded(packs(folder))
    assert len(packs(folder)) == 2
    assert np.array_equal(load_document(folder / "2.json").values[LeafKey(1)], drawn(2))


def test_the_safetensors_library_and_the_mapped_reader_agree(tmp_path):
    kinds = "bool", "uint8", "int16", "int64", "float16", "float64"
    tensors = {kind: (99 * drawn(0, (3, 5))).astype(kind) for kind in kinds}
    tensors |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3))}
    save_file(tensors, tmp_path / "a", {"by": "library"})
    found, metadata = open_safetensors(tmp_path / "a")
    assert (found.keys(), metadata) == (tensors.keys(), {"by": "library"})
    assert all(same_bits(found[name], array) for name, array in tensors.items())
    assert not same_bits(drawn(0), np.where(drawn(0) == drawn(0)[-1, -1], 0, drawn(0)))
