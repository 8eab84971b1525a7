"""Pictures get their labels from a table, however it names them."""

import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

from gradloom.core.base.errors import DataError, GradloomError
from gradloom.core.data import AmbiguityError, load_source, propose, read_table, starter_document
from gradloom.core.data.new_rows import read_new_rows
from gradloom.core.data.readers import progress
from gradloom.core.data.readers.frames import frame_of
from gradloom.core.data.readers.tables import text
from gradloom.core.data.table import cell_text
from gradloom.core.document.sources import FileData, ReadOptions, moved

PETS = {1: "cat", 2: "dog", 3: "cat", 4: "dog", 5: "cat", 6: "dog"}
ROWS = [f"{n:03}.png,{pet}" for n, pet in PETS.items()]


def save(folder, shades=PETS, name="{:03}.png"):
    """Each picture's shade is its number."""
    folder.mkdir(parents=True, exist_ok=True)
    for shade in shades:
        Image.new("L", (4, 4), shade).save(folder / name.format(shade))
    return folder


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def by_shade(table, name=None):
    column = table.find(name or table.suggested_target)
    shades = table.columns[0].values[:, 0, 0, 0].tolist()
    return {shade: cell_text(column, row) for row, shade in enumerate(shades)}


@pytest.fixture
def photos(tmp_path):
    return save(tmp_path / "photos")


@pytest.mark.parametrize(
    "form",
    [
        "{:03}.png",
        "{}",
        "{:03}.JPG",
        "./Photos/{:03}",
        r"C:\Users\ann\photos\{:03}.png",
        "https://example.org/uploads/{:03}.png",
    ],
)
def test_every_way_to_the_table_gives_the_same_labels(photos, tmp_path, form):
    rows = [f"{row},{form.format(n)},{PETS[n]}" for row, n in enumerate([3, 1, 6, 2, 5, 4])]
    labels = write(tmp_path / "labels.csv", ",id,label", *rows)
    archive = shutil.make_archive(tmp_path / "packed", "zip", photos)
    for origin, chosen in ((photos, labels), (photos, None), (labels, None), (archive, labels)):
        assert by_shade(read_table(tmp_path / origin, ReadOptions(labels=chosen))) == PETS


def test_an_archive_is_read_in_place_with_its_own_labels(tmp_path):
    save(tmp_path / "set" / "images")
    write(tmp_path / "set" / "train.csv", "file,grade", *(f"{n:03}.png,{n}0%" for n in PETS))
    write(tmp_path / "set" / "__MACOSX" / "001.png", "no picture")
    table = read_table(tmp_path / shutil.make_archive(tmp_path / "a", "zip", tmp_path, "set"))
    assert by_shade(table) == {n: f"0.{n}" for n in PETS}
    assert list(table.find("grade").as_typed.labels) == [f"{n}0%" for n in PETS]
    assert table.row_names[0] == "set/images/001.png"


@pytest.mark.parametrize("first", ["cat", "bird"])
def test_a_table_needs_no_header(photos, tmp_path, first):
    labels = write(tmp_path / "a.csv", f"001.png,{first}", *ROWS[1:])
    assert by_shade(read_table(photos, ReadOptions(labels=labels))) == PETS | {1: first}


def test_what_does_not_pair_up_is_named(photos, tmp_path):
    rows = [*ROWS[:5], "002.PNG,cat", "003.png,cat", "gone.png,bird"]
    write(photos / "labels.csv", "file,label", *rows)
    table = read_table(photos)
    assert by_shade(table) == PETS | {2: "", 6: ""}
    assert list(table.find("label").labels) == ["cat", "dog"]
    assert table.notes == [
        "The labels are read from 'labels.csv'.",
        "No picture was found for 1 row of 'labels.csv': 'gone.png'.",
        "Rows that name the same picture differ in 'label', so it is taken as missing for "
        "'002.png'.",
        "No row names 1 picture: '006.png'.",
    ]


def test_folders_tell_equal_names_apart(tmp_path):
    for folder, shade in (("a", 1), ("b", 2)):
        save(tmp_path / "set" / folder, [shade], "x.png")
    labels = write(tmp_path / "l.csv", "file,label", r"B\x.png,dog", "a/x.png,cat", "c/x.png,cow")
    table = read_table(tmp_path / "set", ReadOptions(labels=labels))
    assert by_shade(table) == {1: "cat", 2: "dog"}
    assert by_shade(read_table(tmp_path / "set" / "a", ReadOptions(labels=labels))) == {1: "cat"}
    write(labels, "file,label", "x.png,dog", "x.png,cat", "y.png,cat")
    with pytest.raises(DataError, match=r"'x.png' could be any of 'a/x.png', 'b/x.png'"):
        read_table(tmp_path / "set", ReadOptions(labels=labels))


def test_each_split_may_have_its_own_table_of_marks(tmp_path):
    for split, shades in (("train", [1, 2, 3, 4]), ("valid", [5, 6])):
        rows = (f"{n:03}.png, {n % 2}, {1 - n % 2}" for n in shades)
        write(save(tmp_path / "set" / split, shades) / "_classes.csv", "filename, cat, dog", *rows)
    save(tmp_path / "set" / "test", [7])
    table = read_table(tmp_path / "set")
    assert by_shade(table) == PETS | {7: ""}
    assert {part: rows.tolist() for part, rows in table.parts.items()} == {"validation": [5, 6]}


def test_a_column_may_give_the_split(photos, tmp_path):
    rows = (f"{row},{'train' if n < 4 else 'val'}" for n, row in enumerate(ROWS))
    table = read_table(write(tmp_path / "a.csv", "file,pet,set", *rows))
    assert table.names == ["file", "pet"]
    assert table.parts["validation"].tolist() == [4, 5]


def test_tables_about_something_else_are_not_taken_for_labels(photos, tmp_path):
    write(tmp_path / "out.csv", "file,prediction", *ROWS)
    write(tmp_path / "sample_submission.csv", "file,label", *ROWS)
    write(tmp_path / "iris.csv", "Id,width", *(f"{n},{n / 7}" for n in range(1, 50)))
    assert read_table(photos).names == ["image"]
    assert read_table(tmp_path / "iris.csv").names == ["Id", "width"]
    write(tmp_path / "train.csv", "file,label", *ROWS)
    assert read_table(save(tmp_path / "test")).names == ["image"]


def test_tables_that_nobody_chose_are_read_silently_or_not_at_all(
    photos, tmp_path, monkeypatch, caplog
):
    write(tmp_path / "bank.csv", "amount,paid", "1,yes", "2,no")
    opened, read = [], text.read
    monkeypatch.setattr(text, "read", lambda request: opened.append(request.path) or read(request))
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REPORTS", 0)
    caplog.set_level("INFO", progress.__name__)
    save(tmp_path / "sorted" / "low", [1, 2]), save(tmp_path / "sorted" / "high", [3, 4])
    assert (read_table(tmp_path / "sorted").names, opened) == (["image", "label"], [])
    assert (read_table(photos).names, opened[0].name) == (["image"], "bank.csv")
    assert "Reading pictures" in caplog.text
    assert "bank" not in caplog.text


def test_a_header_above_bare_names_needs_no_note(tmp_path):
    folder = save(tmp_path / "photos", name="IMG_{}.png")
    write(folder / "labels.csv", "Photo,Pet", *(f"IMG_{n},{pet}" for n, pet in PETS.items()))
    assert read_table(folder).notes == ["The labels are read from 'labels.csv'."]


def test_two_tables_raise_a_question_and_class_folders_stand(photos, tmp_path):
    paths = [write(tmp_path / name, "file,label", *ROWS) for name in ("ann.csv", "bob.csv")]
    with pytest.raises(AmbiguityError) as doubt:
        read_table(photos)
    assert (doubt.value.option, list(doubt.value.choices.values())) == ("labels", paths)
    paths[0].unlink(), paths[1].rename(tmp_path / "labels.csv")
    save(tmp_path / "sorted" / "low", [1, 2, 3]), save(tmp_path / "sorted" / "high", [4, 5, 6])
    table = read_table(tmp_path / "sorted")
    assert by_shade(table)[1] == "low"
    assert "To use 'labels.csv', choose it" in table.notes[0]
    for number, name in enumerate(("low", "high")):
        (tmp_path / "sorted" / name).rename(tmp_path / "sorted" / f"images_part_{number}")
    assert by_shade(read_table(tmp_path / "sorted")) == PETS


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["file,label", "a.png,x", "b.png,x"], "No column of 'l.csv' names its pictures"),
        (["file", "001.png", "002.png"], "no column of labels"),
        (["file,label", *ROWS, *(f"{row}s" for row in ROWS)], "Give each picture one row"),
        (None, "l.csv' cannot be read. No such file"),
    ],
)
def test_an_unusable_table_is_explained(photos, tmp_path, lines, cause):
    labels = write(tmp_path / "l.csv", *lines) if lines else tmp_path / "l.csv"
    with pytest.raises(GradloomError, match=cause):
        load_source(FileData(photos, reading=ReadOptions(labels=labels)))


@pytest.mark.parametrize("origin", ["photos", "ages.csv"])
def test_a_model_of_numbers_takes_folders_tables_and_frames(photos, tmp_path, origin):
    rows = (f"{n:03}.png,{n * 1.5},{600 + n * n}" for n in PETS)
    write(tmp_path / "ages.csv", "photo,age,width", *rows)
    source = propose(read_table(tmp_path / origin), FileData(tmp_path / origin)).source
    assert (source.task, source.named("target")) == ("regression", ["age"])
    assert source.named("ignore") == ["width"]
    dataset = load_source(source)
    document = starter_document(source, dataset.summary)
    node = document.graph.of_type("Input")[0].id
    names = [str(photos / f"{n:03}.png") for n in (6, 9, 1, 6)]
    listed = write(tmp_path / "new" / "list.csv", "path", *names)
    for new, rows in (
        (photos, range(6)),
        (listed, [5, 0]),
        (frame_of(pl.DataFrame(names)), [5, 0]),
    ):
        found = read_new_rows(document, [node], new, ReadOptions())
        np.testing.assert_array_equal(found.arrays[node][:], dataset.features[list(rows)])
    assert found.table.listing.rows.tolist() == [0, -1, 1, 0]


def test_a_table_whose_pictures_are_elsewhere_stays_a_table(tmp_path):
    table = read_table(write(tmp_path / "deep" / "a.csv", "file,label", *ROWS))
    assert not table.columns[0].is_image
    assert "choose their folder as the data" in table.notes[-1]


def test_class_folders_and_tables_stand_for_each_other(photos, tmp_path):
    write(photos / "pets.csv", "file,pet,mood", *(f"{row},calm" for row in ROWS))
    save(tmp_path / "sorted" / "cat", [7, 9]), save(tmp_path / "sorted" / "dog", [8])

    def read(origin, name, known):
        kinds = {"image": "image", name: "category"}
        return read_table(origin, None, kinds, list(kinds), {name: known})

    pets = ["cat", "dog"]
    assert by_shade(read(tmp_path / "sorted", "pet", pets), "pet") == {7: "cat", 8: "dog", 9: "cat"}
    assert by_shade(read(photos, "label", pets), "label") == PETS
    assert read(tmp_path / "sorted", "site", ["north", "south"]).names == ["image"]
    assert read(photos, "label", ["north", "south"]).find("label") is None


def test_labels_follow_a_folder_that_is_copied_or_renamed(photos, tmp_path):
    labels = write(photos / "labels.csv", "file,pet", *ROWS)
    source = FileData(photos, reading=ReadOptions(labels=labels))
    for move, name in ((shutil.copytree, "copy"), (shutil.move, "renamed")):
        move(photos, tmp_path / name)
        assert moved(source, tmp_path / name).reading.labels == tmp_path / name / "labels.csv"
