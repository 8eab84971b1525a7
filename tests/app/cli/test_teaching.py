"""The lesson, exercise and grade commands, and the data that an exercise carries."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gradloom.core.base.errors import FileError
from gradloom.core.data import load_dataset
from gradloom.core.document import packed
from gradloom.core.document.document import Document
from gradloom.core.document.goals import NoFindingsGoal
from gradloom.core.document.lesson import Lesson, Step
from gradloom.core.document.sources import FileData
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.teaching.exercises import make_exercise
from gradloom.core.teaching.grading import grade


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def write_table(path, rows=80, seed=0):
    a, b = np.random.default_rng(seed).normal(size=(2, rows)).round(3)
    lines = [f"{x},{y},{3 * x - y + 0.1 * np.sin(9 * x):.3f}" for x, y in zip(a, b, strict=True)]
    path.write_text("\n".join(["a,b,price", *lines]))


def test_a_lesson_is_listed_saved_and_fails_at_its_start(gradloom):
    first = json.loads(gradloom("lesson", "--json").out)["lessons"][0]
    assert first["title"] in gradloom("lesson", first["name"]).out
    assert gradloom("lesson", first["name"], "--out", "mine.json").status == 0
    assert "--force" in gradloom("lesson", first["name"], "--out", "mine.json").err
    graded = gradloom("grade", "mine.json", "--json")
    assert graded.status == 1
    assert any(goal["text"] and not goal["met"] for goal in json.loads(graded.out)["goals"])
    assert gradloom("lesson", "nope").status == gradloom("grade", "example:xor").status == 2


def test_an_exercise_on_a_table_from_teacher_to_grade(gradloom, tmp_path, unpacked):
    (tmp_path / "private").mkdir()
    write_table(tmp_path / "private" / "houses.csv")
    write_table(tmp_path / "secret.csv", 20, seed=1)
    gradloom("new", "private/houses.csv", "--target", "price", "--out", "private/model.json")
    goals = "--score", "r2=0.5", "--forbid", "convolution", "--no-doctor"
    assert gradloom("exercise", "private/model.json", "--out", "task.json", *goals).status == 0
    shutil.rmtree(tmp_path / "private")
    shutil.rmtree(unpacked)
    assert "without the doctor" in gradloom("doctor", "task.json").err
    assert "without the doctor" in gradloom("check", "task.json", "--run").err
    gradloom("train", "task.json", "--seed", 3, "--epochs", 40, "--out", "ann.json")
    for name in ("task.json", "ann.json"):
        text = Path(name).read_text()
        assert not any(word in text for word in ("private", "cache", str(tmp_path)))
    assert gradloom("grade", "ann.json").status == 0
    stripped = {
        k: v for k, v in json.loads(Path("ann.json").read_text()).items() if k != "progress"
    }
    Path("bob.json").write_text(json.dumps(stripped))
    graded = gradloom("grade", "bob.json", "--data", "secret.csv")
    assert (graded.status, "on 'secret.csv'" in graded.out) == (0, True)
    Path("wrong.csv").write_text("a,b\n1,2\n")
    assert gradloom("grade", "ann.json", "--data", "wrong.csv").status == 2

    Path("cut.json").write_text(Path("ann.json").read_text()[:999])
    graded = gradloom(
        "grade", "ann.json", "cut.json", "task.json", "--against", "task.json", "--json"
    )
    files = json.loads(graded.out)["files"]
    assert (graded.status, [file["passed"] for file in files]) == (1, [True, False, False])
    assert "truncated" in files[1]["error"]

    document = load_document("ann.json")
    source, fitted = document.data_source, document.preprocessing
    roles = {"a": "target", "price": "feature"}
    uses = tuple(replace(use, role=roles.get(use.name, use.role)) for use in source.columns)
    document.data_source = replace(source, columns=uses)
    assert "The target is not the exercise's own" in grade(document).goals[0].reason
    document.data_source = source
    flat = replace(fitted.targets[0], deviation=(1e12,))
    document.preprocessing = replace(fitted, targets=(flat,))
    assert not grade(document).goals[0].met
    next(unpacked.rglob("houses.csv")).write_text("a,b,price\n1,1,1")
    assert gradloom("grade", "ann.json").status == 0


def test_an_exercise_may_offer_no_fixes(gradloom):
    gradloom("exercise", "example:broken", "--out", "a.json", "--no-findings")
    gradloom("exercise", "a.json", "--out", "b.json", "--no-fixes")
    helped, alone = (gradloom("check", name, "--json").out for name in ("a.json", "b.json"))
    assert '"fix"' in helped
    assert '"fix"' not in alone
    assert len(json.loads(alone)["findings"]) == len(json.loads(helped)["findings"])


def write_pictures(folder, labels):
    generator = np.random.default_rng(0)
    names = [f"{'ab'[n % 2] if labels is None else 'all'}/{n}.png" for n in range(12)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(generator.integers(0, 255, (8, 8), np.uint8)).save(folder / name)
    (folder / "marks.txt").write_text("Ann 7")
    if labels is not None:
        rows = (f"{name},{'ab'[n % 2]}" for n, name in enumerate(names))
        (folder / labels).write_text("\n".join(["file,label", *rows]))
    return folder


def write_arrays(folder):
    folder.mkdir()
    np.save(folder / "x.npy", np.arange(40.0).reshape(20, 2))
    np.save(folder / "y.npy", np.arange(20) % 2)
    return folder / "x.npy"


@pytest.mark.parametrize(
    "write",
    [
        lambda home: write_pictures(home, None),
        lambda home: write_pictures(home, "labels.csv"),
        lambda home: write_pictures(home, "labels.csv") / "labels.csv",
        lambda home: write_pictures(home, "labels.csv") / "all",
        write_arrays,
    ],
    ids=["class folders", "labels inside", "listing table", "labels beside", "arrays"],
)
def test_packed_data_reads_as_the_original_did(tmp_path, unpacked, write):
    document = Document()
    document.data_source = FileData(write(tmp_path / "home"))
    original = load_dataset(document)
    features, target = np.array(original.features), np.array(original.target)
    lesson = Lesson(title="Packed", steps=(Step(goals=(NoFindingsGoal(),)),))
    save_document(make_exercise(document, lesson), tmp_path / "task.json")
    shutil.rmtree(tmp_path / "home")
    shutil.rmtree(unpacked)
    opened = load_document(tmp_path / "task.json")
    dataset = load_dataset(opened)
    assert np.array_equal(dataset.features, features)
    assert np.array_equal(dataset.target, target)
    assert not any("marks" in name for name in opened.packed_data.files)


@pytest.mark.parametrize(
    "name", ["../x", "/x", "a/../../x", "a\\..\\x", "C:x", "a/C:/x", "", "a/.. /x"]
)
def test_a_packed_name_cannot_leave_its_folder(name):
    with pytest.raises(FileError, match="no plain name"):
        packed.PackedData({name: b""})
    with pytest.raises(FileError, match="no plain name"):
        packed.referenced_path(f"packed:{'0' * 32}/{name}")


def test_changed_or_oversized_data_is_refused(gradloom, tmp_path, monkeypatch):
    write_table(tmp_path / "t.csv")
    gradloom("new", "t.csv", "--out", "m.json")
    gradloom("exercise", "m.json", "--out", "task.json", "--no-findings")
    file = json.loads(Path("task.json").read_text())
    file["packed_data"]["files"]["data/t.csv"] = "AAAA"
    Path("task.json").write_text(json.dumps(file))
    assert "changed or damaged" in gradloom("grade", "task.json").err
    monkeypatch.setattr(packed, "MOST_PACKED_BYTES", 100)
    assert "holds at most" in gradloom("exercise", "m.json", "--out", "b.json", "--no-findings").err
