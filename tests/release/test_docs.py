"""The samples in the README and the manual run, a page at a time and in its order."""

import re
import shlex
import shutil
import sys
from contextlib import chdir, suppress
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gradloom.app.cli import main
from gradloom.core import ComputeGraph
from gradloom.core.formats.document_file import decode_document
from gradloom.core.nodes import NODE_TYPES
from tests.release.interface import facts_of

ROOT = Path(__file__).parents[2]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
# What needs a GPU, a cluster or the network, and what stands for the reader's own words.
NOT_RUN = re.compile(r"--verify|--ray|download:|hf:|tuned\.json|\b[A-Z]+\b|\.\.\.|…")
PENGUINS = ["Adelie", "Gentoo", "Chinstrap"]


def blocks_of(page):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", PAGES[page], re.S | re.M)


def commands_in(block):
    lines = map(str.strip, block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if re.match(r"gradloom\b", line)]


def succeed(*words):
    with suppress(SystemExit):
        main(words)


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """The files that pages take for granted."""
    folder, random = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    flowers = [[*random.normal(n % 3, 0.3, 4).round(2), "abc"[n % 3]] for n in range(90)]
    table = "a,b,c,d,species\n" + "".join(",".join(map(str, row)) + "\n" for row in flowers)
    for name in ("flowers", "penguins", "more", "unknown"):
        (folder / f"{name}.csv").write_text(table)
    days = (f"{np.datetime64('2024-01-01') + n},{random.normal(9, 1):.1f}\n" for n in range(70))
    (folder / "sales.csv").write_text("date,sales\n" + "".join(days))
    customers = (f"{random.normal(n % 2):.2f},{('no', 'yes')[n % 2]}\n" for n in range(60))
    (folder / "customers.csv").write_text("calls,churn\n" + "".join(customers))
    with chdir(folder):
        succeed("new", "flowers.csv", "--target", "species", "--out", "model.json")
        succeed("convert", "model.json", "model.onnx")
        shutil.copy("model.onnx", "mnist.onnx")
    return folder


def follow_the_guide(gradloom):
    """Make the files that its reader makes in the editor, from noisy copies of its three birds."""
    text = next(source for _, source in blocks_of("docs/guide.md") if source.startswith("island"))
    Path("new-penguins.csv").write_text(text)
    header, *birds = text.splitlines()
    rows, random = [f"{header},species"], np.random.default_rng(0)
    for bird, species in list(zip(birds, PENGUINS, strict=True)) * 30:
        island, *sizes, sex, year = bird.split(",")
        sizes = [f"{float(size or 3700) * random.normal(1, 0.03):.1f}" for size in sizes]
        rows.append(",".join([island, *sizes, sex, str(int(year) - len(rows) % 2), species]))
    Path("penguins.csv").write_text("\n".join(rows))
    model = "penguins.gradloom.json"
    gradloom("new", "penguins.csv", "--target", "species", "--out", model)
    gradloom("train", model, "--epochs", "20", "--out", model)
    for export in ("penguins.onnx", "penguins.py"):
        gradloom("convert", model, export)


@pytest.fixture
def run_command(gradloom, monkeypatch):
    opened = SimpleNamespace(run_editor=lambda _: 0)  # the command first opens an example itself
    monkeypatch.setitem(sys.modules, "gradloom.app.window.launch", opened)

    def run(words):
        if NOT_RUN.search(" ".join(words)):
            return
        if "new-penguins.csv" in words:
            follow_the_guide(gradloom)
        if "neuzephyr" in words:  # which holds few types of node
            small = ComputeGraph()
            small.add_node("ReLU", small.add_input((2, 2)))
            small.save(words[1])
        if words[:1] == ["sweep"]:
            words = [*words, "--trials", "1", "--epochs", "1", "--workers", "1"]
        result = gradloom(*words)
        finds_errors = words[:1] == ["check"] and "error:" in result.out
        assert result.status == int(finds_errors), f"gradloom {shlex.join(words)}\n{result.err}"

    return run


def run_fragment(source, gradloom):
    """A `py` block is not a whole program. Those that use an export are given one."""
    if "onnxruntime" in source:
        exec(source, {})
    elif "from digits" in source and find_spec("torch"):
        import torch

        gradloom("convert", "example:digits", "digits.py")
        exec(source, scope := {"pixels": torch.zeros(3, 64)})
        del sys.modules["digits"]
        assert scope["prediction"].shape == (3, 10)
    elif "from penguins" in source and find_spec("torch"):
        exec(source, scope := {})
        del sys.modules["penguins"]
        assert [scope["LABELS"][best] for best in scope["scores"].argmax(1)] == PENGUINS
    else:
        compile(source, "sample", "exec")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_the_samples_run(page, readers_files, gradloom, run_command, tmp_path, monkeypatch, capsys):
    shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(NODE_TYPES, "own", {})  # a sample may declare some
    for language, source in blocks_of(page):
        if language == "python":
            exec(source, {})
            assert capsys.readouterr().out, "a sample shows its result"
        elif language == "py":
            run_fragment(source, gradloom)
        elif language == "json" and '"format": "gradloom"' in source:
            decode_document(source.encode())
        elif language == "sh":
            for words in commands_in(source):
                run_command(words)


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Each link within the project, as its file and its anchor."""
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        yield ((ROOT / page).parent / name if name else ROOT / page).resolve(), anchor


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in links_of(page):
            assert target.exists(), f"{page}: {target}"
            assert not anchor or anchor in anchors_of(target), f"{page}: {target}#{anchor}"


def test_the_readme_or_the_index_lists_every_page():
    lists = ("README.md", "docs/reference/README.md")
    listed = {target for page in lists for target, _ in links_of(page)}
    assert {(ROOT / page).resolve() for page in PAGES if page != "README.md"} <= listed


def test_every_command_and_flag_that_is_named_exists():
    known = {tuple(fact.split()[1:3]) for fact in facts_of("command")}
    for page, text in PAGES.items():
        for line in re.findall(r"(?:`|^ *)gradloom ((?:\\\n|[^`#\n])*)", text, re.M):
            first = line.split()[0]
            command = first if first.isalpha() and first.islower() else "gradloom"
            for flag in ["requires", *re.findall(r"--[a-z-]+", line)]:
                assert (command, flag) in known, f"{page}: gradloom {line}"
