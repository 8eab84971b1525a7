"""Results go to stdout and messages to stderr, always as plain text and never as markup."""

import json
from collections.abc import Container, Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from gradloom.core.analysis import Finding


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would end the process, and lose what a command has yet to save."""
        self.quiet = True
        raise BrokenPipeError


results = _Console(soft_wrap=True)
messages = _Console(stderr=True, soft_wrap=True)

_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}


def plain(text: str) -> Text:
    """Text with control characters spelt out, so that a file cannot steer the terminal."""
    return Text("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text))


def labelled(severity: str, text: str) -> Text:
    return Text.assemble((f"{severity}: ", _STYLES[severity]), plain(text))


def finding_text(finding: Finding) -> Text:
    fix = f"\n  fix: {finding.fix.label}" if finding.fix else ""
    symptoms = "".join(f"\n  as a result: {s.message} [{s.code}]" for s in finding.symptoms)
    place = finding.place.excerpt() if finding.place else ""
    return labelled(finding.severity, f"{finding.message} [{finding.code}]{place}{symptoms}{fix}")


def say(text: str) -> None:
    messages.print(plain(text))


def warn(text: str) -> None:
    messages.print(labelled("warning", text))


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False), flush=True)


def print_table(rows: Sequence[Sequence[str]], numeric: Container[int]) -> None:
    """Print a table with the `numeric` columns to the right. A letter may be two cells wide."""
    shown = [[plain(cell.replace("\n", " ")).plain for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        padded = []
        for place, cell in enumerate(row):
            gap = " " * (widths[place] - cell_len(cell))
            padded.append(gap + cell if place in numeric else cell + gap)
        results.print(plain("  ".join(padded).rstrip()))
