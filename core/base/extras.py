"""The optional parts of an install, and the line that adds one."""

import os
import shlex
import sys
from importlib.util import find_spec

from gradloom.core.base.errors import GradloomError


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Raises unless an optional module is installed.

    `purpose` begins the message, and names one thing: "A sweep".
    """
    if find_spec(module) is None:
        raise GradloomError(
            f"{purpose} needs {module}, which is not installed. {install_advice(extra)}"
        )


def install_advice(extra: str) -> str:
    """The pip commands that add an extra.

    They never ask for 'gradloom' itself: on PyPI that name may be a stranger's.
    """
    in_folder = f'pip install ".[{extra}]"'
    packages = " ".join(f'"{requirement}"' for requirement in _requirements(extra))
    if not packages:
        return f"In the Gradloom folder, run: {in_folder}"
    return (
        f"Run {in_folder} in the Gradloom folder, or anywhere: {pip_command()} install {packages}"
    )


def pip_command() -> str:
    """The start of a command that runs pip on this Python's packages."""
    return f"{sys.executable if os.name == 'nt' else shlex.quote(sys.executable)} -m pip"


def _requirements(extra: str) -> list[str]:
    """An extra's requirements. None are known in a checkout that was never installed."""
    from importlib import metadata

    try:
        declared = metadata.requires("gradloom") or []
    except metadata.PackageNotFoundError:
        return []
    marker = f'; extra == "{extra}"'
    return [line.removesuffix(marker) for line in declared if line.endswith(marker)]
