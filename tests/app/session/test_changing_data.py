"""Data that changes on disk under an open session."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gradloom.app.cli import main
from gradloom.core.data.readers.stamps import data_stamp
from gradloom.core.document.sources import FileData, Holdout, ReadOptions


def write_table(rows):
    points = np.random.default_rng(0).normal(size=rows)
    Path("t.csv").write_text("x,side\n" + "".join(f"{x:.5f},{'ab'[int(x > 0)]}\n" for x in points))


@pytest.fixture
def editor(editor):
    write_table(100)
    with pytest.raises(SystemExit):
        main(["new", "t.csv", "--target", "side", "--out", "m.json"])
    editor.open("m.json")
    editor.set_training(epochs=1)
    editor.set_training(batch_size=10)
    return editor


def rows(editor):
    return editor.workspace.data and editor.workspace.data.rows


def test_the_summary_follows_the_file_also_through_its_absence(editor):
    write_table(150)
    editor.wait(lambda: rows(editor) == 150)
    assert "t.csv has changed on disk" in editor.notice
    Path("t.csv").unlink()
    editor.wait(lambda: editor.session.data.problem)
    assert editor.workspace.data is None
    write_table(120)
    editor.wait(lambda: rows(editor) == 120)


def test_train_waits_for_the_summary_of_a_file_that_has_just_changed(editor):
    write_table(200)
    editor.do(editor.training.train)
    assert (rows(editor), editor.training.phase.value) == (200, "Finished")
    assert editor.document.progress.step == np.ceil(editor.workspace.data.split_sizes[0] / 10)


def test_a_run_under_way_keeps_its_rows_and_the_summary_too(editor):
    editor.document.training = type(editor.document.training)(epochs=10**7)
    editor.training.train()
    editor.wait(lambda: editor.training.progress.step)
    write_table(200)
    editor.wait(lambda: "Training goes on" in editor.notice)
    assert (rows(editor), editor.training.is_training) == (100, True)
    editor.training.pause()
    editor.wait(lambda: rows(editor) == 200)


def test_a_stamp_follows_pictures_labels_and_validation_files_only(tmp_path):
    folder = tmp_path / "pictures"
    (folder / "train" / "cat").mkdir(parents=True)
    (folder / "train" / "loop").symlink_to(folder)
    reading, holdout = ReadOptions(labels=tmp_path / "y"), Holdout(validation_path=tmp_path / "v")
    source, image = FileData(folder, reading=reading, holdout=holdout), folder / "train/cat/1.BMP"
    stamps = [data_stamp(source)]
    for change in (
        lambda: Image.new("L", (4, 4)).save(image),
        lambda: Image.new("L", (9, 9)).save(image),
        lambda: image.parent.rename(folder / "train" / "dog"),
        (tmp_path / "y").touch,
        (tmp_path / "v").touch,
    ):
        change()
        stamps.append(data_stamp(source))
    assert len(set(stamps)) == 6
    (folder / "model.json").write_text("{}")
    assert data_stamp(source) == stamps[-1]
