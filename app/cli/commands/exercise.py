"""`gradloom exercise`: makes an exercise to hand out from any graph."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.options import AsJson, Force, GraphFile, open_graph
from gradloom.app.cli.output import plain, print_json, results, say, warn
from gradloom.app.cli.progress import progress_view
from gradloom.core.base.errors import DataError
from gradloom.core.document import goals
from gradloom.core.document.lesson import Lesson, Step
from gradloom.core.tasks import metric_named

_TYPES = f"A node type, or one of {', '.join(goals.NODE_FAMILIES)}. Commas mean any of several."


def exercise(
    file: GraphFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the exercise.")],
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="By default, from --out.")
    ] = None,
    instructions: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What to do, in Markdown.")
    ] = None,
    hint: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A hint. Repeat it for more.")
    ] = None,
    score: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC=X", help="Goal: this or better, such as accuracy=0.9."),
    ] = None,
    max_parameters: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Goal: at most so many parameters.")
    ] = None,
    require: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help=f"Goal: it is used. {_TYPES}")
    ] = None,
    forbid: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="Goal: it is not used.")
    ] = None,
    no_findings: Annotated[
        bool, typer.Option("--no-findings", help="Goal: no errors or warnings.")
    ] = False,
    no_fixes: Annotated[bool, typer.Option("--no-fixes", help="Findings offer no fixes.")] = False,
    no_doctor: Annotated[bool, typer.Option("--no-doctor", help="Turn the doctor off.")] = False,
    start: Annotated[
        Literal["untrained", "ends", "trained"],
        typer.Option(
            metavar="WHAT",
            help="What learners get: untrained (your graph), ends (only its Inputs, losses and "
            "Outputs) or trained (its weights too).",
        ),
    ] = "untrained",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Make an exercise of a graph, with goals and its data packed in."""
    from gradloom.app.cli.graph_saver import save_handout
    from gradloom.core.document.sources import files_of
    from gradloom.core.formats.graph_output import require_apart_from_data
    from gradloom.core.formats.output_file import OutputFile
    from gradloom.core.teaching.exercises import handout_notes, make_exercise

    output, document = OutputFile(out, force), open_graph(file)
    require_apart_from_data(out, files_of(document.data_source))
    try:
        wanted = tuple(
            _goals(score or [], max_parameters, require or [], forbid or [], no_findings)
        )
        step = Step(text=instructions or "", hints=tuple(hint or ()), goals=wanted)
        old = document.lesson
        if not wanted and (old is None or step != Step()):
            raise UsageError(
                "An exercise needs a goal. Give --score, --max-parameters, --require, --forbid or "
                "--no-findings."
            )
        if wanted or old is None:
            old = Lesson(title=out.name.partition(".")[0] or "Exercise", steps=(step,))
        lesson = replace(
            old,
            title=title or old.title,
            kind="exercise",
            allows_fixes=old.allows_fixes and not no_fixes,
            allows_doctor=old.allows_doctor and not no_doctor,
        )
        with progress_view():
            made = make_exercise(document, lesson, start == "trained", start != "ends")
    except DataError as error:
        raise UsageError(str(error)) from None
    texts, notes = [goal.wording for *_, goal in lesson.numbered_goals()], handout_notes(made)
    save_handout(made, output, [file])
    for note in notes:
        warn(note)
    if as_json:
        listed = [{"text": text} for text in texts]
        print_json({"file": str(out), "title": lesson.title, "goals": listed, "notes": notes})
    else:
        results.print(plain("\n  ".join([f"The goals of '{lesson.title}':", *texts])))
        if start == "untrained":
            say("Learners get your graph as it is drawn. With --start ends, they build their own.")


def _goals(
    scores: list[str], budget: int | None, required: list[str], forbidden: list[str], is_clean: bool
) -> Iterator[goals.Goal]:
    yield from map(_score_goal, scores)
    if budget is not None:
        yield goals.ParametersGoal(at_most=budget)
    yield from (goals.NodesGoal(types=_names(text)) for text in required)
    yield from (goals.NodesGoal(types=_names(text), at_most=0) for text in forbidden)
    if is_clean:
        yield goals.NoFindingsGoal()


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _score_goal(text: str) -> goals.ScoreGoal:
    name, _, number = (part.strip() for part in text.partition("="))
    try:
        bound = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        raise UsageError(
            f"--score takes a metric and a number, as in accuracy=0.9, not {text!r:.80}."
        ) from None
    if name in ("", goals.LOSS):
        raise UsageError(
            "--score needs a metric such as log_loss or rmse, which no learner can edit."
        )
    if metric_named(name).higher_is_better:
        return goals.ScoreGoal(metric=name, at_least=bound)
    return goals.ScoreGoal(metric=name, at_most=bound)
