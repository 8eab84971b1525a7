"""`gradloom grade`: checks the goals of handed-in lessons and exercises afresh."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gradloom.app.cli.failures import Status, UsageError
from gradloom.app.cli.options import AsJson
from gradloom.app.cli.output import labelled, plain, print_json, results, say
from gradloom.app.cli.progress import progress_view
from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.document.document import Document
from gradloom.core.teaching import grading


def grade(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Lessons or exercises.", show_default=False),
    ],
    against: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Your own copy, or lesson:NAME. Its goals, data and split count."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Labelled rows to score instead of the held-out ones."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the goals of a lesson or exercise, scoring its weights again."""
    original = None if against is None else _open(against, has_goals=True)
    if data is not None and not data.exists():
        raise UsageError(f"There is no data at '{data}'.")
    secret = data and data.absolute()

    def graded(file: str) -> grading.Grade:
        document = _open(file, has_goals=original is None)
        with progress_view():
            return grading.grade(document, original, secret)

    outcomes: list[tuple[str, grading.Grade | GradloomError]] = []
    for file in files:
        try:
            outcomes.append((file, graded(file)))
        except Exception as error:  # one odd file must not cost the others their grades
            if len(files) == 1:
                raise
            cause = f"Cannot grade '{file}': {type(error).__name__}. {error}"
            outcomes.append((file, error if isinstance(error, GradloomError) else FileError(cause)))
        if not as_json:
            _print(*outcomes[-1])
    reports = [
        {"file": file} | (o.to_dict() if isinstance(o, grading.Grade) else _failure(o))
        for file, o in outcomes
    ]
    passed = sum(report["passed"] is True for report in reports)
    if as_json:
        print_json(reports[0] if len(files) == 1 else {"files": reports})
    elif len(files) > 1:
        results.print(f"{passed:,} of {len(files):,} files meet every goal.")
    if not as_json and any(grading.OWN_GOALS in report["remarks"] for report in reports):
        say(f"{grading.OWN_GOALS} --against FILE does so.")
    if passed < len(files):
        raise typer.Exit(Status.FAILED)


def _open(file: str, has_goals: bool) -> Document:
    """Only a graph file is read, so that no name among those handed in starts a download."""
    from gradloom.core.formats.examples import open_document

    document = open_document(file)
    try:
        if has_goals:
            grading.graded_lesson(document)
    except GradloomError as error:
        raise UsageError(f"Cannot grade by '{file}'. {error}") from None
    return document


def _failure(error: GradloomError) -> dict[str, Any]:
    return {"passed": False, "goals": [], "remarks": [], "error": str(error)}


def _print(file: str, outcome: grading.Grade | GradloomError) -> None:
    if isinstance(outcome, GradloomError):
        results.print(labelled("error", str(outcome)))
        return
    lines = [f"{file}: {outcome.title}. Goals met: {outcome.met} of {len(outcome.goals)}."]
    for goal in outcome.goals:
        text = goal.text.rstrip(".")
        lines.append(f"  {'met  ' if goal.met else 'unmet'}  {text}. {goal.reason}".rstrip())
    lines += [f"  Note: {remark}" for remark in outcome.remarks if remark != grading.OWN_GOALS]
    results.print(plain("\n".join(lines)))
