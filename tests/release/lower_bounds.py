"""Prints pip constraints that hold each direct dependency at the lowest version that it allows."""

import re
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
_BOUNDED = re.compile(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)")


def lower_bounds() -> dict[str, str]:
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    matches = (_BOUNDED.match(requirement) for group in groups for requirement in group)
    return {match[1]: match[2] for match in matches if match}


if __name__ == "__main__":
    for name, version in lower_bounds().items():
        print(f"{name}=={version}")
