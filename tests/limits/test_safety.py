"""What a file holds is never run, and a failed save changes nothing."""

import ast
from xml.etree import ElementTree

from gradloom.core import ComputeGraph, FileError
from tests.limits.entry_points import through
from tests.limits.graph_files import model, node, write

NAME = '[/b]<b>&"""\'); raise SystemExit #\\'


def test_a_name_stays_text_in_the_terminal_in_a_picture_and_in_code(capped, tmp_path):
    path = write(tmp_path, model(node(NAME, "Dense", "x")))
    assert NAME in capped(through, "summary", path)
    capped(through, "render", path)
    texts = list(ElementTree.parse(tmp_path / "out.svg").getroot().itertext())
    assert any(text.startswith(NAME[:8]) for text in texts)
    capped(through, "pytorch", path)
    code = ast.parse((tmp_path / "out.py").read_text("utf-8"))
    assert not [name for name in ast.walk(code) if getattr(name, "id", "") == "SystemExit"]


def save_onto_a_full_disk(path):
    import resource

    graph, before = ComputeGraph.load("example:digits"), resource.getrlimit(resource.RLIMIT_FSIZE)
    graph.save(path.with_name("whole.json"))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        graph.save(path)
    except FileError as error:
        return str(error)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_save_that_fails_halfway_leaves_the_old_file_and_nothing_else(capped, tmp_path):
    (path := tmp_path / "model.json").write_text("old")
    assert "File too large" in capped(save_onto_a_full_disk, path)
    assert path.read_text() == "old"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.json", "whole.json"]
