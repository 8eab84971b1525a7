"""A baseline file lists the findings that a project accepts, so that only new ones fail a check."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from gradloom.core.analysis.findings import SEVERITIES, Finding, Severity
from gradloom.core.base.errors import FileError
from gradloom.core.formats.disk import read_file
from gradloom.core.formats.output_file import OutputFile, start_of

FORMAT = "gradloom-baseline"
VERSION = 1
_MOST_BYTES = 1 << 24


class Accepted(msgspec.Struct, frozen=True, order=True):
    """An accepted finding, without its message, whose numbers move with the data."""

    code: str
    nodes: tuple[str, ...]
    severity: Severity


class FindingBaseline(msgspec.Struct):
    """The findings that a baseline file accepts."""

    findings: list[Accepted]

    def covers(self, finding: Finding) -> bool:
        """Whether the finding is accepted. One that has grown graver counts as new."""
        return any(
            (known.code, known.nodes) == (finding.code, tuple(finding.nodes))
            and SEVERITIES.index(known.severity) <= SEVERITIES.index(finding.severity)
            for known in self.findings
        )


def load_baseline(path: Path) -> FindingBaseline:
    try:
        return _parse(read_file(path))
    except OSError as error:
        cause = f"{error.strerror}."
    except (ValueError, RecursionError) as error:
        cause = f"It is not a valid baseline: {error}."
    except FileError as error:
        cause = str(error)
    raise FileError(f"Cannot read the baseline '{path}'. {cause} --write-baseline makes one.")


def save_baseline(findings: Iterable[Finding], output: OutputFile) -> FindingBaseline:
    """Write the findings sorted and one a line, so that a change makes a small diff."""
    entries = sorted({Accepted(f.code, tuple(f.nodes), f.severity) for f in findings})
    lines = [json.dumps(msgspec.to_builtins(entry), ensure_ascii=False) for entry in entries]
    listed = ",".join(f"\n    {line}" for line in lines)
    text = (
        f'{{\n  "format": "{FORMAT}",\n  "version": {VERSION},\n  "findings": [{listed}\n  ]\n}}\n'
    )
    output.check(baseline_objection)
    output.write(text.encode())
    return FindingBaseline(entries)


def baseline_objection(path: Path) -> str | None:
    """Why a baseline may not replace this file. It may replace a damaged one, as after a merge."""
    is_baseline = re.search(rf'"format"\s*:\s*"{FORMAT}"', start_of(path, _MOST_BYTES))
    return None if is_baseline else "It holds something other than a baseline."


def _parse(data: bytes) -> FindingBaseline:
    file: Any = json.loads(data)
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise FileError(f'Its "format" should be "{FORMAT}".')
    if (version := file.get("version")) != VERSION:
        raise FileError(f"It has version {version!r:.40}, and this Gradloom reads {VERSION}.")
    try:
        return msgspec.convert(file, FindingBaseline)
    except msgspec.ValidationError as error:
        raise FileError(f"{error!s:.200}.") from None
