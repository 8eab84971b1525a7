"""`gradloom new`: writes a graph that is ready to train on a data file."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.options import AsJson, Force, Noise, Rows, open_graph
from gradloom.app.cli.output import print_json, say
from gradloom.app.cli.reading import (
    DATA_HELP,
    fetched,
    reading_data,
    tell_notes,
    with_reading_options,
)
from gradloom.app.cli.training_setup import NOT_GENERATED
from gradloom.core.base.errors import DataError, GraphError, listed
from gradloom.core.data.bundled import BUNDLED
from gradloom.core.document.images import ImageTransform
from gradloom.core.document.sources import (
    Augmentation,
    BundledData,
    ColumnUse,
    FileData,
    Holdout,
    Kind,
    ReadOptions,
    Role,
)
from gradloom.core.document.state import TrainingSettings
from gradloom.core.formats.output_file import OutputFile
from gradloom.core.tasks import RECONSTRUCTION, TASKS, TaskName

if TYPE_CHECKING:
    from gradloom.core.data import DataSummary, Proposal


def _columns(help_text: str) -> object:
    return typer.Option(metavar="COLUMN", help=f"{help_text} Repeatable.", show_default=False)


@with_reading_options
def new(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help=f"{DATA_HELP} Or a bundled set, such as moons.", show_default=False
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the graph.")],
    model: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="MODEL", help="Fine-tune hf:OWNER/NAME, or a model's file or folder."
        ),
    ] = None,
    generator: Annotated[
        Literal["gan", "vae"] | None,
        typer.Option(metavar="KIND", help="Start a gan or a vae, to make more such data."),
    ] = None,
    target: Annotated[list[str] | None, _columns("The column to predict.")] = None,
    feature: Annotated[list[str] | None, _columns("Use one that would be set aside.")] = None,
    ignore: Annotated[list[str] | None, _columns("Leave one out.")] = None,
    category: Annotated[list[str] | None, _columns("Read one as labels.")] = None,
    number: Annotated[list[str] | None, _columns("Read one as numbers.")] = None,
    text: Annotated[list[str] | None, _columns("Learn from one as text.")] = None,
    task: Annotated[
        TaskName | None,
        typer.Option(metavar="T", help="classification, regression, reconstruction or language."),
    ] = None,
    window: Annotated[
        int,
        typer.Option(metavar="N", help="Predict each row or token from the N before it."),
    ] = 0,
    horizon: Annotated[
        int | None, typer.Option(metavar="N", help="Forecast the next N rows of a series at once.")
    ] = None,
    series_id: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="It tells several series apart.")
    ] = None,
    known_ahead: Annotated[
        list[str] | None,
        _columns("Known for the rows to forecast; '' for none."),
    ] = None,
    validation: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of the rows, to validate on; else 0.2.")
    ] = None,
    validation_file: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Validate on these rows instead.")
    ] = None,
    test: Annotated[float, typer.Option(metavar="SHARE", help="To keep for a final test.")] = 0,
    ordered: Annotated[
        bool | None,
        typer.Option("--ordered/--shuffle", help="Hold out the last rows, or a random sample."),
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep rows that share it on one side.")
    ] = None,
    no_group: Annotated[
        bool, typer.Option("--no-group", help="Split even equal rows and repeated identifiers.")
    ] = False,
    flip: Annotated[bool, typer.Option("--flip", help="Mirror pictures at random.")] = False,
    shift: Annotated[int, typer.Option(metavar="N", help="Move pictures by up to N pixels.")] = 0,
    crop: Annotated[
        float, typer.Option(metavar="SHARE", help="Cut up to this share off pictures' sides.")
    ] = 0,
    rotate: Annotated[
        float, typer.Option(metavar="DEGREES", help="Turn pictures by up to this much.")
    ] = 0,
    colour: Annotated[
        float,
        typer.Option(
            "--colour", "--color", metavar="SHARE", help="Vary brightness, contrast and saturation."
        ),
    ] = 0,
    noise: Noise = None,
    rows: Rows = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes the weights and the split.")] = 0,
    force: Force = False,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write a starter graph for a data file."""
    from gradloom.core.data import prepare, propose, read_table, starter_document
    from gradloom.core.data.readers.files import naming
    from gradloom.core.data.readers.options import require_reading_applies, require_source_applies
    from gradloom.core.data.starter.generators import generator_document
    from gradloom.core.data.starter.pretrained import pretrained_start
    from gradloom.core.formats import graph_output
    from gradloom.core.layout.arrange import place_missing

    graph_output.require_apart_from_data(out, [data, validation_file, reading.labels])
    output = OutputFile(out, force)
    weights = graph_output.Weights.UNTRAINED if model is None else graph_output.Weights.GIVEN
    output.check(partial(graph_output.graph_objection, new=weights), filter(None, [model]))
    if data in BUNDLED and not Path(data).exists():
        columns = target, feature, ignore, category, number, text, series_id, known_ahead, group
        others = model, task, window, horizon, validation_file, test, no_group, ordered is not None
        if any((*columns, *others, flip, shift, crop, rotate, colour, reading != ReadOptions())):
            raise UsageError(
                "A bundled set takes only --noise, --rows, --validation, --seed and --generator."
            )
        share = TrainingSettings.validation if validation is None else validation
        settings = TrainingSettings(seed=seed, validation=share)
        _start_bundled(BundledData(data, noise, rows), settings, generator, output, as_json)
        return
    if noise is not None or rows is not None:
        raise UsageError(NOT_GENERATED)
    roles: dict[Role, list[str] | None] = {"target": target, "feature": feature, "ignore": ignore}
    kinds = _kinds({"category": category, "number": number, "text": text})
    if generator is not None:
        if model is not None or target or task not in (None, RECONSTRUCTION.name):
            raise UsageError("--generator cannot go with --from, --target or another --task.")
        task = RECONSTRUCTION.name
    if group and no_group:
        raise UsageError("--group and --no-group cannot go together.")
    if horizon is not None and horizon < 1:
        raise UsageError(f"--horizon must be at least 1, not {horizon}.")
    ahead = None if known_ahead is None else tuple(filter(None, known_ahead))
    if both := [name for name in ahead or () if name in (ignore or ())]:
        raise UsageError(f"{both[0]!r:.80} is given as both --known-ahead and --ignore.")
    roles["feature"] = [*(feature or ()), *(n for n in ahead or () if n not in (target or ()))]
    placed = {*(target or ()), *(ignore or ()), *(feature or ())}
    roles["feature"] = [*(roles["feature"] or ()), *(n for n in text or () if n not in placed)]
    reading_given = reading
    pretrained = None
    if model is not None:
        opened = open_graph(model)
        try:
            pretrained = pretrained_start(opened, model)
            reading = pretrained.reading(reading)
        except (GraphError, DataError) as error:
            raise UsageError(str(error)) from None
    elif reading.image_shape and not reading.image_transform:
        reading = replace(reading, image_transform=ImageTransform())
    validation_path = validation_file and validation_file.absolute()
    with reading_data():
        share = TrainingSettings.validation if validation is None else validation
        settings = TrainingSettings(seed=seed, validation=share)
        source = FileData(
            fetched(data),
            _uses(roles),
            task,
            window,
            reading,
            Holdout(ordered, test, validation_path, "" if no_group else group, not no_group),
            Augmentation(flip, shift, crop, rotate, colour),
            horizon or 0,
            series_id,
            ahead,
            tokenizer=pretrained.tokenizer if pretrained else None,
        )
        require_reading_applies(source.origin, reading_given, source.holdout.validation_path)
        table = read_table(source.origin, reading, kinds | source.kinds, is_table=source.is_table)
        given = replace(source, reading=reading_given)
        require_source_applies(given, table, has_validation_share=validation is not None)
        with naming(source.origin):
            table.require(list(kinds))
            proposal = propose(table, source)
        if validation is None and proposal.source.task:
            settings = replace(settings, validation=TASKS[proposal.source.task].validation)
        if "date" in proposal.source.kinds.values() and _needs_dates(proposal.source):
            table = read_table(source.origin, reading, proposal.source.kinds)
        summary = prepare(table, proposal.source, settings).summary
        if pretrained is not None:
            pretrained.require_fit(summary)
    if generator is not None:
        document = generator_document(generator, proposal.source, summary, settings)
    elif pretrained is None:
        document = starter_document(proposal.source, summary, settings)
    else:
        document = pretrained.fine_tuner(proposal.source, summary, settings)
        summary = replace(summary, notes=(*summary.notes, *pretrained.notes_on(summary)))
    place_missing(document)
    graph_output.write_graph(document, output)
    _report(proposal, summary, is_guess=not target and table.suggested_target is None)
    if pretrained is not None:
        say(pretrained.description(summary))
    say(f"Saved '{out}'.")
    if as_json:
        print_json(
            {
                "task": summary.task,
                "rows": summary.rows,
                "targets": proposal.source.named("target"),
                "features": summary.feature_columns,
                "ignored": proposal.source.named("ignore"),
                "split": summary.split_method,
                "notes": summary.notes,
            }
            | _series_facts(proposal.source)
        )


def _start_bundled(
    source: BundledData,
    settings: TrainingSettings,
    generator: Literal["gan", "vae"] | None,
    output: OutputFile,
    as_json: bool,
) -> None:
    from gradloom.core.data import load_source, starter_document
    from gradloom.core.data.starter.generators import generator_document
    from gradloom.core.formats.graph_output import write_graph
    from gradloom.core.layout.arrange import place_missing

    summary = load_source(source, settings).summary
    build = starter_document if generator is None else partial(generator_document, generator)
    place_missing(document := build(source, summary, settings))
    write_graph(document, output)
    say(summary.description)
    say(f"Saved '{output.path}'.")
    if as_json:
        names = summary.names
        print_json(
            {
                "task": summary.task,
                "rows": summary.rows,
                "targets": [names.target] if names.target else [],
                "features": names.features,
                "ignored": [],
                "split": summary.split_method,
                "notes": summary.notes,
            }
        )


def _series_facts(source: FileData) -> dict[str, object]:
    if not source.is_series:
        return {"window": source.window} if source.window else {}
    return {
        "window": source.window,
        "horizon": max(source.horizon, 1),
        "series_id": source.series_id or None,
        "known_ahead": source.known_ahead or (),
    }


def _needs_dates(source: FileData) -> bool:
    """Whether the file must be read again for its dates.

    Dates that are put to use are read again, strictly: the order of day and month matters.
    """
    used = [use.kind for use in source.columns if use.role != "ignore"]
    is_asked_for = source.holdout.ordered and not source.holdout.drifts_with
    return is_asked_for or "date" in used


def _kinds(named: dict[Kind, list[str] | None]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for kind, names in named.items():
        for name in names or ():
            if kinds.setdefault(name, kind) != kind:
                raise UsageError(f"{name!r:.80} is given as both --{kinds[name]} and --{kind}.")
    return kinds


def _uses(roles: dict[Role, list[str] | None]) -> tuple[ColumnUse, ...]:
    uses: dict[str, ColumnUse] = {}
    for role, names in roles.items():
        for name in names or ():
            if uses.setdefault(name, ColumnUse(name, role)).role != role:
                raise UsageError(f"{name!r:.80} is given as both --{uses[name].role} and --{role}.")
    return tuple(uses.values())


def _report(proposal: "Proposal", summary: "DataSummary", is_guess: bool) -> None:
    say(summary.description)
    tell_notes(summary)
    for name, reason in proposal.reasons.items():
        say(f"Set aside {name!r:.80}. {reason}")
    source = proposal.source
    known = {*(source.known_ahead or ()), source.series_id}
    if source.is_series and (past := [n for n in source.named("feature") if n not in known]):
        say(
            f"A forecast sees only the past of {listed(past)}. "
            "Use --known-ahead to list the columns that are planned."
        )
    if targets := proposal.source.named("target"):
        hint = " Use --target for another column." if is_guess else ""
        say(f"The task is {summary.task} of {listed(targets)}.{hint}")
    elif source.is_language:
        say("The task is language: to predict each token from those before it.")
    else:
        say("With no target, the task is to reconstruct the features.")
