import atexit
import gc
import itertools
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.capped import capped  # noqa: F401 (a fixture)

os.environ["QT_QPA_PLATFORM"] = "offscreen"
# For the fixtures that outlive a test. Each test then has a data cache of its own.
_data_cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
atexit.register(_data_cache.cleanup)
os.environ["GRADLOOM_DATA_CACHE_DIR"] = _data_cache.name
# Many tests start Python, which would otherwise compile all of Gradloom each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell starts a background job with Ctrl+C ignored, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Seeded, and never timed: a first example may have to compile kernels.
settings.register_profile("gradloom", derandomize=True, deadline=None, database=None)
settings.load_profile("gradloom")


@pytest.fixture(scope="session")
def homes():
    """Paths of folders that do not exist yet, as on a first start. Few tests ever make one."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        yield (str(Path(root, str(number))) for number in itertools.count())


@pytest.fixture(autouse=True)
def own_user_folders(monkeypatch, homes):
    """No test sees the user's preferences, autosaves, blocks or data cache, or another test's."""
    for kind in ("CONFIG", "STATE", "DATA", "DATA_CACHE"):
        monkeypatch.setenv(f"GRADLOOM_{kind}_DIR", next(homes))


@pytest.fixture
def all_data_is_large(monkeypatch):
    """Call it, and from then on even tiny data goes to the data cache, and streams from there."""

    def lower_limits():
        for limit in (
            "base.lazy_arrays.MOST_BYTES_HELD",
            "base.lazy_arrays._LEAST_ROW_READ",
            "base.array_cache.files.LEAST_BYTES_ON_DISK",
            "base.array_cache.entries.LEAST_BYTES_READ",
        ):
            monkeypatch.setattr(f"gradloom.core.{limit}", 0)
        monkeypatch.setattr("gradloom.core.training.steps.batch_sources._STRETCH_BYTES", 5000)

    return lower_limits


def pytest_addoption(parser):
    parser.addoption(
        "--on-gpu", action="store_true", help="run what asks for the CPU on a real GPU"
    )


def pytest_configure(config):
    if config.getoption("--on-gpu"):
        from gradloom.core.engine import devices

        devices.cpu_engine = devices.cuda_engine


def pytest_collection_finish():
    gc.freeze()  # or each full collection would rescan PyTorch and every test


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, so ids made from them would differ between the workers."""
    return argname if isinstance(val, bytes) else None
