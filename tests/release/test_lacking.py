"""What a machine may lack: an extra, a system library, a display, or a folder to write in."""

import os
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata

import pytest

from gradloom.app.system import display
from gradloom.core import GradloomError
from gradloom.core.base.cache import cache_folder
from gradloom.core.base.extras import require_extra
from tests.release.lower_bounds import PYPROJECT, lower_bounds

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_a_missing_extra_gives_a_line_that_works_in_any_folder(monkeypatch):
    declared = ["numpy", 'optuna>=4; extra == "ray"', 'ray; extra == "ray"', 'x; extra == "cuda"']
    monkeypatch.setattr(metadata, "requires", lambda _: declared)
    require_extra("json", "ray", "A cluster")
    with pytest.raises(GradloomError, match=r'pip install "\.\[ray\]"') as raised:
        require_extra("absent_module", "ray", "A cluster")
    assert str(raised.value).endswith(' -m pip install "optuna>=4" "ray"')
    assert sys.executable in str(raised.value)


def run_cli(*arguments, **environment):
    command = sys.executable, "-m", "gradloom.app.cli", *arguments
    environment = {**os.environ, **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@linux_only
@pytest.mark.parametrize(
    ("library", "package", "platform", "command"),
    [
        ("libxcb-cursor.so.0", "libxcb-cursor0", "xcb", ["example:xor"]),
        ("libglib-2.0.so.0", "libglib2.0-0", "offscreen", ["render", "example:xor", "out.png"]),
    ],
)
def test_a_library_that_does_not_load_is_named(tmp_path, library, package, platform, command):
    (tmp_path / library).touch()  # the loader finds this one first
    result = run_cli(
        *command, LD_LIBRARY_PATH=str(tmp_path), QT_QPA_PLATFORM=platform, DISPLAY="unused"
    )
    (line,) = (line for line in result.stderr.splitlines() if "sudo apt install" in line)
    assert (result.returncode, package in line.split()) == (2, True)


def test_qt_never_aborts():
    result = run_cli("example:xor", QT_QPA_PLATFORM="nonsense")
    assert result.returncode == 2
    assert "The window cannot open" in result.stderr


@linux_only
def test_a_wayland_display_that_has_gone_is_no_display(monkeypatch, tmp_path):
    for name in ("DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-0")
    assert not display.has_display()
    (tmp_path / "wayland-0").touch()
    assert display.has_display()


@pytest.fixture
def temporary_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("GRADLOOM_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"gradloom-cache-{os.getuid()}"


@linux_only
def test_without_a_cache_folder_a_private_temporary_one_serves(temporary_cache):
    assert cache_folder() == temporary_cache
    assert temporary_cache.stat().st_mode & 0o777 == 0o700


@linux_only
def test_a_temporary_cache_that_others_could_fill_is_not_used(temporary_cache, tmp_path):
    temporary_cache.mkdir()
    temporary_cache.chmod(0o777)
    assert cache_folder() != temporary_cache
    temporary_cache.chmod(0o700)
    temporary_cache.symlink_to(temporary_cache.rename(tmp_path / "elsewhere"))
    assert cache_folder() != temporary_cache


def test_every_dependency_has_a_lower_bound_to_test():
    declared = tomllib.loads(PYPROJECT.read_text())["project"]["dependencies"]
    assert {line.partition(">=")[0] for line in declared} <= lower_bounds().keys()
