"""`gradloom explain`: the columns that a model relies on, or why it gives one row its answer."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.options import AsJson, Force, GraphFile, open_graph
from gradloom.app.cli.output import plain, print_json, print_table, results, say, warn
from gradloom.app.cli.reading import DATA_HELP, fetched, reading_data, with_reading_options
from gradloom.app.system.text import elided
from gradloom.core.base.errors import listed, suggestion
from gradloom.core.base.formatting import amount_text, counted
from gradloom.core.document.sources import ReadOptions, files_of
from gradloom.core.explanations.records import (
    Answer,
    Contributions,
    ExplainedText,
    Focus,
    Heat,
    Importance,
)
from gradloom.core.formats.output_file import OutputFile

if TYPE_CHECKING:
    from gradloom.core.explanations.explainer import Explainer

Report = dict[str, object]

_MOST_LINES = 40
_BAR_LENGTH = 24
_LONGEST_VALUE = 60


@with_reading_options
def explain(
    file: GraphFile,
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help=f"{DATA_HELP} By default, the graph's own data."),
    ] = None,
    row: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Explain this row, counted from 1.")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option("--class", metavar="LABEL", help="Explain this class, not the predicted one."),
    ] = None,
    answer: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Which of a row's answers, if it has several."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PNG", help="Save the overlay of one picture or recording, or of --row N."
        ),
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Rank the columns that a model relies on, or explain one row's answer."""
    from gradloom.core.data.readers.media.medium import medium_named
    from gradloom.core.explanations.overlay_file import overlay_objection, overlay_png
    from gradloom.core.explanations.subjects import FurtherFile, OwnData

    if row is None and data is not None and medium_named(data):
        row = 1
    for flag, value in (("--class", label), ("--answer", answer), ("--out", out)):
        if value is not None and row is None:
            raise UsageError(f"{flag} is about one row. Choose it with --row N.")
    if out is not None and out.suffix.lower() != ".png":
        raise UsageError(f"The overlay's name must end in .png, but it is '{out}'.")
    if data is None and reading != ReadOptions():
        raise UsageError("The options on how to read a file are for DATA, and none is given.")
    output = None if out is None else OutputFile(out, force)
    document = open_graph(file)
    if output is not None:
        read = [file, data, reading.labels, *files_of(document.data_source)]
        output.check(overlay_objection, read)
    with reading_data():
        subject = (
            OwnData(document)
            if data is None
            else FurtherFile(document, fetched(data), reading, is_for_one_row=row is not None)
        )
        explainer = subject.explainer
        _require_suitable(explainer, wants_overlay=output is not None)
        found: Importance | Contributions | Heat
        if row is None:
            found, name = subject.importance(), ""
            subject.warnings += found.notes
        else:
            feeds, name, texts = subject.row(row)
            focus = _focus(explainer, label, answer or subject.answer)
            if output is None:
                found = explainer.contributions(feeds, focus, texts)
            else:
                found = explainer.heat(feeds, focus)
    for warning in subject.warnings:
        warn(warning)
    if output is not None and isinstance(found, Heat):
        output.check(overlay_objection)
        output.write(overlay_png(found))
        say(f"Saved the overlay in '{out}'.")
    if as_json:
        place = {} if row is None else {"row": row}
        print_json(place | _report(found) | {"warnings": subject.warnings})
    elif isinstance(found, Importance):
        _print_importance(found)
    else:
        _print_row(found, name)


def _require_suitable(explainer: "Explainer", wants_overlay: bool) -> None:
    if wants_overlay and explainer.columns.pixels is None:
        raise UsageError("--out saves an overlay on a picture, but these rows are not pictures.")
    if not wants_overlay and explainer.columns.is_only_picture:
        noun = "recording" if explainer.columns.sound else "picture"
        raise UsageError(
            f"{noun.capitalize()}s have no columns to rank. To see which parts of one {noun} the "
            "model goes by, use --row N --out overlay.png."
        )


def _focus(explainer: "Explainer", label: str | None, answer: int) -> Focus:
    labels, answers = explainer.labels, len(explainer.places)
    if answer > answers:
        raise UsageError(f"--answer is {answer:,}, but a row has {counted(answers, 'answer')}.")
    if label is None:
        return Focus(answer - 1)
    if not labels:
        raise UsageError("The model does not predict classes. Leave out --class.")
    if label not in labels:
        hint = suggestion(label, labels)
        raise UsageError(f"There is no class {label!r:.80}.{hint} They are {listed(labels)}.")
    return Focus(answer - 1, labels.index(label))


def _report(found: Importance | Contributions | Heat) -> Report:
    if isinstance(found, Importance):
        ranked = zip(found.names, found.values, strict=True)
        columns: list[Report] = [{"name": name, "importance": value} for name, value in ranked]
        return {"columns": columns, "measure": found.measure, "rows": found.rows}
    report = _answer_report(found.answer) | {"method": found.method}
    if isinstance(found, Heat):
        return report | {"columns": []}
    words = {passage.column: _passage_report(passage) for passage in found.passages}
    columns = [
        {"name": name, "importance": abs(value), "contribution": value, "value": text}
        | ({"steps": steps} if len(steps) > 1 else {})
        | words.get(name, {})
        for name, text, value, steps in zip(
            found.names, found.texts, found.values.tolist(), found.by_step.tolist(), strict=True
        )
    ]
    return report | {"typical": found.typical, "columns": columns}


def _passage_report(passage: ExplainedText) -> Report:
    words = [
        {"word": passage.text[start:end], "start": start, "end": end, "contribution": value}
        for start, end, value in passage.words
    ]
    return {"words": words, "read": passage.read}


def _answer_report(answer: Answer) -> Report:
    prediction = answer.labels[answer.predicted] if answer.labels else answer.value
    return {"prediction": prediction, "explained": answer.name, "answer": answer.value}


def _print_importance(found: Importance) -> None:
    results.print(plain(f"{found.measure}, over {counted(found.rows, 'row')}:"))
    lines = [
        [name, amount_text(value, 3), "#" * round(_BAR_LENGTH * value / (found.values[0] or 1))]
        for name, value in zip(found.names, found.values, strict=True)
    ]
    _print_columns(["column", "importance", ""], lines, numeric=1)


def _print_row(found: Contributions | Heat, name: str) -> None:
    from gradloom.core.explanations import wording

    results.print(plain(f"{name}: {wording.sentence(found)}"))
    if isinstance(found, Contributions):
        signed = partial(wording.contribution_text, found.answer)
        for passage in found.passages:
            results.print(_tinted(passage, wording.faintest_word(found)))
        results.print(plain(f"{wording.unit_text(found)}:"))
        if len(found.names) > 1 or not found.passages:
            cells = zip(found.names, found.texts, found.values, strict=True)
            lines = [[name, elided(text, _LONGEST_VALUE), signed(x)] for name, text, x in cells]
            value = "latest value" if found.by_step.shape[1] > 1 else "value"
            _print_columns(["column", value, "contribution"], lines, numeric=2)
        if words := [[word, signed(x)] for word, x in found.ranked_words]:
            _print_columns(["word", "contribution"], words, numeric=1)


def _tinted(passage: ExplainedText, least: float) -> Text:
    """The text, with the words that count in colour where the terminal has any."""
    line, done = plain(f"{passage.column}: "), 0
    for start, end, value in passage.words:
        style = "" if abs(value) <= least else "bold blue" if value > 0 else "underline yellow"
        line += plain(passage.text[done:start])
        line.append(plain(passage.text[start:end]).plain, style)
        done = end
    line += plain(passage.text[done : passage.read])
    return line.append(
        " [the rest is too long to be read]" * (passage.read < len(passage.text)), "dim"
    )


def _print_columns(header: list[str], lines: list[list[str]], numeric: int) -> None:
    print_table([header, *lines[:_MOST_LINES]], [numeric])
    if (rest := len(lines) - _MOST_LINES) > 0:
        say(f"--json also lists the other {counted(rest, header[0])}.")
