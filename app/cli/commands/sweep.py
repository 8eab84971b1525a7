"""`gradloom sweep`: tries many variants of a document, and keeps the best."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradloom.app.cli.failures import Status, UsageError
from gradloom.app.cli.options import (
    AsJson,
    Device,
    Force,
    GraphFile,
    HeadlineMetric,
    MovedData,
    open_graph,
)
from gradloom.app.cli.output import say, warn
from gradloom.app.cli.terminal_sweep import TerminalSweep
from gradloom.app.cli.training_setup import load_data, move_data, settings_for
from gradloom.app.system.interrupts import hold_interrupts
from gradloom.core.base.errors import DataError, GradloomError
from gradloom.core.base.extras import require_extra
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import (
    find_hyperparameter,
    hyperparameter_name,
    parse_distribution,
    search_space_of,
)

if TYPE_CHECKING:
    from gradloom.core.data import Dataset

_EXAMPLE = "--vary learning_rate=1e-4:1e-1:log"


def sweep(
    file: GraphFile,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="A setting with a range or a list, such as learning_rate=1e-4:1e-1:log or "
            "hidden.units=16,32,64. Repeat it for more. The default is the file's marks.",
        ),
    ] = None,
    trials: Annotated[int, typer.Option(metavar="N", help="How many variants to try.")] = 20,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="How many epochs a trial trains.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="Fixes the weights, the split, the shuffle and proposals."),
    ] = None,
    metric: HeadlineMetric = None,
    device: Device = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="How many trials run at once.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT.")
    ] = None,
    study: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder that keeps the study, for more trials later."),
    ] = None,
    prune: Annotated[bool, typer.Option(help="Give up trials that lag behind.")] = True,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the best trial's document.")
    ] = None,
    data: MovedData = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Search for the best settings. Run the same command again to resume."""
    from gradloom.app.cli.graph_saver import GraphSaver
    from gradloom.core.sweeps.sweep import Sweep

    require_extra("optuna", "sweep", "A sweep")
    saver = None if out is None else GraphSaver(out, file, force)
    document = open_graph(file)
    settings = settings_for(document, seed, epochs=epochs, device=device, metric=metric)
    document.training = replace(settings, device=document.training.device)
    given_names = _set_search_space(document, vary or [])
    if data is not None:
        move_data(document, data)
    if saver is not None:
        saver.check(document, will_train=True)
    dataset = _data_for_trials(document)
    folder = study or _own_study(document, dataset, prune, out)
    try:
        search = Sweep(
            document,
            dataset,
            trials=trials,
            workers=workers,
            ray=ray,
            study=folder,
            prune=prune,
            device=settings.device,
        )
    except DataError as error:
        raise UsageError(str(error)) from None
    with search:
        hold_interrupts()
        shown = TerminalSweep(search, document, given_names)
        shown.finish(trials)
        # Saving over FILE halfway would make the same command another sweep.
        if saver is not None and (search.finished or not saver.is_source) and shown.adopt_best():
            saver.save(document)
            saver.report()
    if study is None and folder is not None and (search.finished or not search.ended):
        shutil.rmtree(folder, ignore_errors=True)
    refusal = None if saver is None else saver.error
    shown.print_result(as_json, refusal)
    if not search.finished and folder is not None and search.ended:
        say("Run the same command again to resume.")
    if shown.error:
        raise typer.Exit(Status.INTERRUPTED if shown.is_interrupted else Status.FAILED)
    if refusal:
        raise typer.Exit(Status.BAD_INPUT)


def _set_search_space(document: Document, options: list[str]) -> dict[str, str]:
    """Replace the file's search space with the --vary options. Returns the names as typed."""
    if not options and not search_space_of(document):
        raise UsageError(f"Nothing varies. Mark settings in the editor, or add such as {_EXAMPLE}")
    for hyperparameter in list(document.search_space) if options else ():
        document.search_space.put(hyperparameter, None)
    given_names = {}
    for option in options:
        name, has_values, text = _split_option(document, option)
        if not has_values:
            raise UsageError(f"--vary {option!r:.80} lacks its values. Write it as in {_EXAMPLE}")
        try:
            hyperparameter = find_hyperparameter(document, name)
            if hyperparameter in document.search_space:
                raise UsageError(f"{name} is varied twice. Give all its values in one --vary.")
            document.search_space.put(
                hyperparameter, parse_distribution(document, hyperparameter, text)
            )
        except GradloomError as error:
            raise UsageError(str(error)) from None
        given_names[hyperparameter_name(document, hyperparameter)] = name.strip()
    return given_names


def _split_option(document: Document, option: str) -> tuple[str, str, str]:
    """Split it at the first = that follows a setting. A node's name or a formula may hold more."""
    for place in (place for place, letter in enumerate(option) if letter == "="):
        with suppress(GradloomError):
            find_hyperparameter(document, option[:place])
            return option[:place], "=", option[place + 1 :]
    return option.partition("=")


def _data_for_trials(document: Document) -> "Dataset | None":
    from gradloom.core.sweeps.start import data_owner, starting_point

    if len(starting_point(document).values) < len(document.values):
        say("So that trials can be compared, each starts its trainable weights afresh.")
    dataset = load_data(data_owner(document))
    if dataset is not None and not len(dataset.split.validation):
        warn("No rows are held out, so trials are scored on their training rows and may overfit.")
    return dataset


def _own_study(
    document: Document, dataset: "Dataset | None", prune: bool, out: Path | None
) -> Path | None:
    """Where this command's study lies until it has finished."""
    from gradloom.app.system.state import state_folder
    from gradloom.core.sweeps.start import fingerprint

    studies = state_folder() / "sweeps"
    with suppress(OSError):
        studies.mkdir(parents=True, exist_ok=True)
    if not os.access(studies, os.W_OK):
        warn(f"Cannot write to '{studies}', so this sweep can resume only if it has a --study.")
        return None
    command = fingerprint(document, dataset, prune), (out or Path()).absolute()
    return studies / hashlib.sha256(ascii(command).encode()).hexdigest()[:24]
