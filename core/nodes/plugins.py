"""Finds and imports the installed packages that add node types. No file has a say in which."""

import logging
import re
import sys
import threading
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from itertools import takewhile
from typing import NamedTuple

ENTRY_POINTS = "gradloom.nodes"
SCRIPT = "__main__"
"""Stands for the package of a type that a script or a notebook declares."""

_PACKAGE_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII)
_log = logging.getLogger(__name__)


class Plugin(NamedTuple):
    package: str
    module: str


@cache
def installed() -> list[Plugin]:
    """In the order of their names, so that every process settles a contested name alike."""
    from importlib.metadata import distributions

    found = set()
    for distribution in distributions():
        try:
            for entry in distribution.entry_points.select(group=ENTRY_POINTS):
                module = entry.value.partition(":")[0].strip()
                found.add(Plugin(distribution.name or module, module))
        except (ValueError, TypeError, OSError) as error:  # it would fail `entry_points()` whole
            _log.debug("Skipped a package whose metadata cannot be read: %s", error)
    return sorted(found)


class Plugins:
    """Imports the plugins once, at first need, and keeps what went wrong."""

    def __init__(self) -> None:
        self.problems: list[tuple[str, str]] = []
        """Each a package's name, and a message."""
        self._lock = threading.RLock()
        self._has_begun = False
        self._importing: str | None = None
        self._declaring: set[str] = set()

    def load(self) -> None:
        with self._lock:
            if not self._has_begun:
                self._has_begun = True
                for plugin in installed():
                    self._import(plugin)

    def package_of(self, module: str) -> str:
        """The package that answers for a type which this module declares."""

        def kinship(plugin: Plugin) -> int:
            pairs = zip(plugin.module.split("."), module.split("."), strict=False)
            return sum(takewhile(bool, (ours == theirs for ours, theirs in pairs)))

        nearest = max(filter(kinship, installed()), key=kinship, default=None)
        package = nearest.package if nearest else self._importing or SCRIPT
        self._declaring.add(package)
        return package

    def report(self, package: str, complaint: str) -> None:
        """`complaint` goes on from the package's name."""
        self.problems.append((package, f"The package '{package}' {complaint}"))
        _log.warning(self.problems[-1][1])

    def absence(self, package: str) -> str:
        """Why a file's node type is missing, and what to do. It goes on from the node's name."""
        if package == SCRIPT:
            return (
                "is of a type that a script or notebook declared. In Python, run that declaration "
                "first. The window, the commands and a sweep's workers cannot have it until it is "
                f"in an installed package, with an entry point in the group '{ENTRY_POINTS}'"
            )
        if not _PACKAGE_NAME.fullmatch(package):
            return "is of a type that this version does not know"
        needs = f"needs the package '{package}'"
        if problem := next((text for name, text in self.problems if name == package), None):
            return f"{needs}. {problem.rstrip('.')}"
        if any(plugin.package == package for plugin in installed()):
            return f"{needs}, whose installed version has no such type. Install one that has"
        return f"{needs}, which is not installed. If you trust it, run: pip install {package}"

    def _import(self, plugin: Plugin) -> None:
        self._importing = plugin.package
        try:
            with redirect_stdout(sys.stderr):  # a command's output may be JSON
                import_module(plugin.module)
        except (Exception, SystemExit) as error:
            self.report(plugin.package, f"failed to load its nodes: {described(error)}.")
        else:
            if plugin.package not in self._declaring:
                advice = "Put @node_type above each function."
                self.report(plugin.package, f"declares no node in '{plugin.module}'. {advice}")
        finally:
            self._importing = None


def is_other_package(saved: str, now: str) -> bool:
    """Names are compared as pip does. A type may move from a script into any package."""
    before, after = (re.sub(r"[-_.]+", "-", name).lower() for name in (saved, now))
    return bool(_PACKAGE_NAME.fullmatch(saved)) and before != after


def described(error: BaseException) -> str:
    """An exception of a user's code, in one line."""
    text = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {text:.300}" if text else type(error).__name__
