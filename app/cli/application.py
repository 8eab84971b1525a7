"""Gathers the commands, and runs the one that the arguments name."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from gradloom.app.cli.commands.check import check
from gradloom.app.cli.commands.convert import convert
from gradloom.app.cli.commands.data import data
from gradloom.app.cli.commands.devices import devices
from gradloom.app.cli.commands.doctor import doctor
from gradloom.app.cli.commands.edit import edit
from gradloom.app.cli.commands.evaluate import evaluate
from gradloom.app.cli.commands.exercise import exercise
from gradloom.app.cli.commands.explain import explain
from gradloom.app.cli.commands.generate import generate
from gradloom.app.cli.commands.grade import grade
from gradloom.app.cli.commands.launcher import launcher
from gradloom.app.cli.commands.lesson import lesson
from gradloom.app.cli.commands.new import new
from gradloom.app.cli.commands.predict import predict
from gradloom.app.cli.commands.render import render
from gradloom.app.cli.commands.summary import summary
from gradloom.app.cli.commands.sweep import sweep
from gradloom.app.cli.commands.train import train
from gradloom.app.cli.failures import reporting_failures

_MAKING = edit, data, new, check, summary, train, doctor, sweep
_USING = evaluate, predict, generate, explain, convert, render
_TEACHING = lesson, exercise, grade
_COMMANDS = {c.__name__: c for c in (*_MAKING, *_USING, *_TEACHING, devices, launcher)}

app = typer.Typer(
    help="Draw a neural network, train it at once, and see why it does not learn.\n\n"
    "With no command, 'gradloom' or 'gradloom FILE' opens the editor.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name, _command in _COMMANDS.items():
    app.command(_name)(reporting_failures(_command))


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        typer.echo(f"gradloom {version('gradloom')}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run_command(arguments: Sequence[str] | None) -> None:
    """Run the command that the arguments name, or else the editor."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if len(words) <= 1 and not any(word in _COMMANDS or word.startswith("-") for word in words):
        words.insert(0, "edit")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A node's name may hold letters that the terminal's code page lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.path.expanduser("~") == "~":  # noqa: PTH111 (never raises)
        os.environ["HOME"] = "/nonexistent"  # libraries bear an unwritable home, not an unknown one
    app(words, prog_name="gradloom")
