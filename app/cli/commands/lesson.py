"""`gradloom lesson`: lists the lessons, shows one, or saves it to work on."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.options import AsJson, Force
from gradloom.app.cli.output import plain, print_json, print_table, results, say
from gradloom.core.document.lesson import Step


def lesson(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Without it, the lessons are listed.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the lesson's start as a graph file.")
    ] = None,
    hints: Annotated[bool, typer.Option("--hints", help="Show the hints too.")] = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """List the lessons, show one, or save one to work on."""
    from gradloom.app.cli.graph_saver import save_handout
    from gradloom.core.formats.lessons import LESSON_PREFIX, list_lessons, open_lesson
    from gradloom.core.formats.output_file import OutputFile

    if name is None:
        if out is not None:
            raise UsageError("Name the lesson to save. 'gradloom lesson' lists them.")
        if as_json:
            print_json({"lessons": list(map(asdict, list_lessons()))})
        else:
            print_table([(one.name, one.title, one.summary) for one in list_lessons()], ())
            say("'gradloom lesson:NAME' opens one in the editor.")
        return
    name = name.removeprefix(LESSON_PREFIX)
    output = None if out is None else OutputFile(out, force)
    document = open_lesson(name)
    assert document.lesson is not None
    title, steps = document.lesson.title, document.lesson.steps
    if output is not None:
        save_handout(document, output)
    if as_json:
        about = {"name": name, "title": title, "summary": document.lesson.summary}
        print_json(about | {"steps": list(map(_step_dict, steps)), "file": out and str(out)})
    elif output is None:
        texts = (_step_text(number, step, hints) for number, step in enumerate(steps, 1))
        results.print(plain("\n\n".join([title, *texts])))
        say(f"\n'gradloom {LESSON_PREFIX}{name}' opens it in the editor, and --out saves it.")


def _step_dict(step: Step) -> dict[str, Any]:
    goals = [{"text": goal.wording, "graded": goal.is_lasting} for goal in step.goals]
    return {"title": step.title, "text": step.text, "hints": list(step.hints), "goals": goals}


def _step_text(number: int, step: Step, with_hints: bool) -> str:
    lines = [f"{number}. {step.title}", step.text, *(f"  Goal: {g.wording}" for g in step.goals)]
    return "\n".join(lines + [f"  Hint: {hint}" for hint in step.hints if with_hints])
