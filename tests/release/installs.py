"""The release, as a stranger installs it. `make wheel` runs this, since it takes minutes."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ("app", "core", "cuda_kernels", "resources")
# Without its capabilities, root obeys permissions like anyone else.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []

EDITOR = """
import sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDockWidget
from gradloom.app.cli import main
from gradloom.app.window.main_window import MainWindow
from gradloom.app.session.workspace import Workspace

def train(window):
    while not window.session.has_document:
        yield
    for dock in window.findChildren(QDockWidget):
        dock.show()
        dock.raise_()
        yield
    window.session.training.train()
    while not window.session.workspace.document.progress.step or window.session.engine.is_busy:
        yield
    print("accuracy:", window.session.training.curves.validation_score.last)
    window.session.guard.when_safe = lambda then: then()
    window.close()

def drive(window):
    steps, timer = train(window), QTimer(window, interval=50)
    timer.timeout.connect(lambda: next(steps, None))
    timer.start()

notify = Workspace.notify
def notify_aloud(workspace, severity, text, *rest, **options):
    print(f"{severity}: {text}", flush=True)
    notify(workspace, severity, text, *rest, **options)

Workspace.notify = notify_aloud
MainWindow.showEvent = lambda window, _: QTimer.singleShot(0, lambda: drive(window))
main(["example:digits"])
"""

HELP = """
from PySide6.QtGui import QTextDocument
from PySide6.QtWidgets import QApplication
from gradloom.app.help.window import HelpWindow

application, window = QApplication(), HelpWindow()
window.open_at("guide.md")
picture = window.view.document().resource(QTextDocument.ImageResource, "images/first-model.png")
print(picture.width())
window.open_at("reference/findings.md#double-softmax")
print(window.view.document().findBlock(window.view.position).text())
"""

IMPORT_EVERYTHING = """
import importlib, sys
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        print(error.name.partition(".")[0])
"""


def run(*command, status=0, **options):
    options.setdefault("env", {k: v for k, v in os.environ.items() if k != "PYTHONPATH"})
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def pip_install(venv, *arguments):
    constraints = "--constraint", ROOT / "constraints.txt"
    run(venv / "bin/python", "-m", "pip", "install", *constraints, *arguments)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, without what earlier builds have left there."""
    folder = tmp_path_factory.mktemp("source")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for step in ("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "Release"):
        run("git", *author, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dist(source, tmp_path_factory):
    """`build` makes the sdist, and then the wheel from that."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, source, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(os.environ.get("RELEASE_PYTHON", sys.executable), "-m", "venv", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["wheel", "git"])
def install(request, source, dist, venv, tmp_path_factory):
    """Read-only. Gives the environment of a user with a home, or of one who is shut out of it."""
    run(venv / "bin/python", "-m", "pip", "uninstall", "--yes", "gradloom")
    home = tmp_path_factory.mktemp("home")
    if request.param == "wheel":
        pip_install(venv, *dist.glob("*.whl"))
        home.chmod(0)
    else:
        pip_install(venv, f"git+{source.as_uri()}")
    run("chmod", "-R", "a-w", venv)
    run(*UNPRIVILEGED, "touch", venv / "written", status=1)
    yield {
        "PATH": f"{venv / 'bin'}{os.pathsep}{os.defpath}",
        "HOME": str(home),
        "TMPDIR": str(tmp_path_factory.mktemp("tmp")),
        "LANG": "C.UTF-8",
        "QT_QPA_PLATFORM": "offscreen",
    }
    run("chmod", "-R", "u+rwX", venv, home)


@pytest.fixture
def user(install, tmp_path):
    """Runs a line in an empty folder."""
    return lambda line, *more, status=0: run(
        *UNPRIVILEGED, *shlex.split(line), *more, status=status, cwd=tmp_path, env=install
    )


def test_the_wheel_holds_the_four_packages_and_the_manual_and_nothing_else(source, dist):
    with zipfile.ZipFile(*dist.glob("*.whl")) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    folders = *PACKAGES, "docs"
    assert held == {f"gradloom/{f}/{name}" for f in folders for name in files_in(source / f)}


def test_the_sdist_holds_the_manual_and_no_half_of_the_tests(source, dist):
    with tarfile.open(*dist.glob("*.tar.gz")) as sdist:
        held = {name.partition("/")[2] for name in sdist.getnames()}
    assert {f"docs/{name}" for name in files_in(source / "docs")} <= held
    assert "tests" not in held


def test_a_model_is_made_trained_used_and_exported(user, tmp_path):
    trained = user("gradloom train example:digits --json")
    assert json.loads(trained.stdout)["validation"]["accuracy"] > 0.95
    assert not files_in(tmp_path)
    (tmp_path / "rows.csv").write_text(
        "size,kind\n" + "".join(f"{n / 7},{'large' if n > 100 else 'small'}\n" for n in range(200))
    )
    user("gradloom new rows.csv --target kind --out model.json")
    user("gradloom train model.json --out model.json")
    answers = json.loads(user("gradloom predict model.json rows.csv --json").stdout)["predictions"]
    assert [answers[0]["prediction"], answers[-1]["prediction"]] == ["small", "large"]
    user("gradloom convert model.json model.onnx")
    user("gradloom convert model.onnx model.py")
    user("gradloom render model.json model.png")
    assert {"model.safetensors", "model.png"} < files_in(tmp_path)


def test_help_shows_the_guide_with_its_pictures_and_the_reference(user):
    picture_width, heading = user("python -c", HELP).stdout.split()
    assert int(picture_width) > 100
    assert heading == "double-softmax"


def test_the_editor_trains_an_example(user, tmp_path):
    said = user("python -c", EDITOR).stdout.splitlines()
    assert not [line for line in said if line.startswith("error")]
    (accuracy,) = (line.split()[1] for line in said if line.startswith("accuracy"))
    assert float(accuracy) > 0.95
    assert not files_in(tmp_path)


def test_a_missing_extra_gives_its_line(user, venv):
    said = user("gradloom sweep example:xor --vary learning_rate=0.1,0.01", status=1).stderr
    assert f'{venv}/bin/python -m pip install "optuna' in said
    assert 'pip install ".[cuda]"' in user("gradloom devices").stdout.replace("'", '"')


def test_every_import_is_declared(user, source):
    modules = [
        ".".join(("gradloom", *path.relative_to(source).with_suffix("").parts))
        for package in PACKAGES
        for path in (source / package).rglob("[!_]*.py")
    ]
    lacking = set(user("python -c", IMPORT_EVERYTHING, *modules).stdout.split())
    assert lacking <= {"optuna", "ray", "cuda", "numba_cuda"}
