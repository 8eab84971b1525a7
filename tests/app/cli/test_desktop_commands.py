import configparser
import json
import shlex
import sys

import pytest

from gradloom.app.cli import main
from gradloom.app.system import launcher

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it writes a .desktop file")


def status_of(*words):
    with pytest.raises(SystemExit) as stop:
        main(words)
    return stop.value.code


def test_summary(capsys):
    assert status_of("summary", "example:resnet", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    stem = next(node for node in report["nodes"] if node["name"] == "stem")
    assert (stem["shape"], stem["parameters"]) == ([1, 12, 8, 8], 12 * 4 * 4 + 12)
    total = sum(node["parameters"] for node in report["nodes"] if node["depth"] == 0)
    assert report["total"]["parameters"] == total
    assert status_of("summary", "example:resnet") == 0
    assert capsys.readouterr().out.splitlines()[-2].split()[:2] == ["Total", f"{total:,}"]


@linux_only
def test_the_launcher_comes_and_goes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr(launcher, "EDITOR_COMMAND", ('/my "100%" env/python', "edit"))
    assert status_of("launcher") == 0
    entry = configparser.ConfigParser(interpolation=None)
    entry.read(tmp_path / "applications/gradloom.desktop")
    command = entry["Desktop Entry"]["Exec"].replace("\\\\", "\\").replace("%%", "%")
    assert shlex.split(command) == ['/my "100%" env/python', "edit", "%f"]
    assert list(tmp_path.glob(f"icons/*/*/apps/{entry['Desktop Entry']['Icon']}.svg"))
    assert status_of("launcher", "--remove") == status_of("launcher", "--remove") == 0
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@linux_only
def test_a_launcher_that_cannot_be_made_says_why(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    assert status_of("launcher") == 2
    assert "Cannot write" in capsys.readouterr().err
    monkeypatch.setattr(launcher, "is_offered", lambda: False)
    assert status_of("launcher") == 2
    assert "Linux only" in capsys.readouterr().err
