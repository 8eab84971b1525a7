"""A graph file's text: parsed with errors that name the place, and written one entry a line."""

import json
import re
from typing import Any

import msgspec

from gradloom.core.base.errors import FileError
from gradloom.core.base.limits import MAX_NESTING
from gradloom.core.formats.graph_file.data_entries import FileEntry, PreprocessingEntry
from gradloom.core.formats.graph_file.entries import (
    FORMAT,
    VERSION,
    CurvesEntry,
    GraphFile,
    PackedEntry,
    RunEntry,
    RunTensorsEntry,
    SetupEntry,
    SubgraphEntry,
)
from gradloom.core.formats.graph_file.lesson_entries import LessonEntry, StepEntry

_NOT_OURS = "It is not a Gradloom graph file"
_INDENT = b"  "
_Level = (
    GraphFile
    | SubgraphEntry
    | RunEntry
    | RunTensorsEntry
    | CurvesEntry
    | LessonEntry
    | StepEntry
    | PackedEntry
)
# These lead their level, although they are declared after the sections that it inherits.
_HEADINGS = {
    "format",
    "version",
    "tensor_files",
    "lacks_weights",
    "lesson",
    *RunEntry.__struct_fields__,
}
_HEADINGS -= {*SetupEntry.__struct_fields__}


class _Header(msgspec.Struct):
    """The format and version, read first since a foreign or newer file may hold anything else."""

    format: Any = None
    version: Any = None


def parse_text(data: bytes) -> GraphFile:
    text = _decode(data)
    try:
        _check_header(text)
        return msgspec.json.decode(text, type=GraphFile)
    except msgspec.ValidationError as error:
        raise FileError(_explain_validation(text, str(error))) from None
    except msgspec.DecodeError as error:
        raise FileError(_explain_syntax(text, str(error))) from None
    except RecursionError:
        raise FileError(
            f"Its lists and objects are nested too deeply; the limit is {MAX_NESTING}."
        ) from None


def format_text(file: GraphFile) -> bytes:
    return _level(file, b"") + b"\n"


def _level(level: _Level, indent: bytes) -> bytes:
    members = msgspec.structs.asdict(level).items()
    sections = [
        _line(name) + b": " + _section(section, indent + _INDENT)
        for name, section in sorted(members, key=lambda member: member[0] not in _HEADINGS)
        if name in ("nodes", "edges") or section not in (msgspec.UNSET, None, [], {})
    ]
    return _block(b"{", sections, b"}", indent)


def _section(section: object, indent: bytes) -> bytes:
    if isinstance(section, list) and section:
        lines = [
            _level(entry, indent + _INDENT) if isinstance(entry, _Level) else _line(entry)
            for entry in section
        ]
        return _block(b"[", lines, b"]", indent)
    if isinstance(section, CurvesEntry | LessonEntry | PackedEntry):
        return _level(section, indent)
    if isinstance(section, dict):
        return _block(b"{", [_line(k) + b": " + _line(v) for k, v in section.items()], b"}", indent)
    if isinstance(section, FileEntry | PreprocessingEntry):  # a line for each column
        # Only the tag is taken from the plain form, which would lose the order of the fields.
        members = [(k, getattr(section, k, v)) for k, v in msgspec.to_builtins(section).items()]
        lines = [_line(k) + b": " + _listing(v, indent + _INDENT) for k, v in members]
        return _block(b"{", lines, b"}", indent)
    return _line(section)


def _listing(value: object, indent: bytes) -> bytes:
    return _section(list(value), indent) if isinstance(value, list | tuple) else _line(value)


def _line(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value, order="deterministic"), indent=0)


def _block(opening: bytes, lines: list[bytes], closing: bytes, indent: bytes) -> bytes:
    new_line = b"\n" + indent + _INDENT
    return opening + new_line + (b"," + new_line).join(lines) + b"\n" + indent + closing


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        place = _end_of(data[: error.start].decode(encoding, "ignore"))
        raise FileError(
            f"At {place}: The bytes are not UTF-8 text. "
            f"{_NOT_OURS}, or it needs saving again as UTF-8."
        ) from None
    if not text or text.isspace():
        raise FileError("The file is empty.")
    return text


def _check_header(text: str) -> None:
    if not re.match(r"\s*\{", text):
        raise FileError(f"{_NOT_OURS}: it starts with {text.lstrip()[:20]!r}, not a JSON object.")
    header = msgspec.json.decode(text, type=_Header)
    if header.format != FORMAT:
        found = "missing" if header.format is None else f"{header.format!r:.80}"
        raise FileError(f'{_NOT_OURS}: its "format" should be "{FORMAT}", but is {found}.')
    if type(header.version) is not int or header.version < 1:
        found = "missing" if header.version is None else f"{header.version!r:.80}"
        raise FileError(f'Its "version" should be a whole number from 1, but is {found}.')
    if header.version > VERSION:
        raise FileError(
            f"It has format version {header.version}, from a newer Gradloom. "
            f"This one reads up to version {VERSION}: upgrade Gradloom to open it."
        )


def _end_of(text: str) -> str:
    line, column = text.count("\n") + 1, len(text) - text.rfind("\n")
    return f"line {line}, column {column}"


def _explain_syntax(text: str, message: str) -> str:
    found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", message)
    if found is None:
        return f"At {_end_of(text)}: The JSON stops before it is complete. It may be truncated."
    before = text.encode()[: int(found[2])].decode(errors="ignore")
    is_non_finite = text.startswith(("NaN", "Infinity"), len(before))
    hint = ' Write "nan", "inf" or "-inf", in quotes.' if is_non_finite else ""
    return f"At {_end_of(before)}: This is not valid JSON ({found[1]}).{hint}"


def _explain_validation(text: str, message: str) -> str:
    cause, found, path = message.rpartition(" - at ")
    if not found:
        return f"At the top level: {message:.200}."
    path = path.replace("`", "")
    return f"At {path}{_owner(text, path)}: {cause:.200}."


def _owner(text: str, path: str) -> str:
    """Names the node that a JSON path leads into, since nobody wants to count entries."""
    found = re.match(
        r"\$(?:\.subgraphs\[(\d+)\])?\.(nodes|edges|values|gradients|moments)\[(\d+)\]", path
    )
    if found is None:
        return ""
    subgraph, section, index = found.groups()
    key = {"nodes": "name", "edges": "target"}.get(section, "node")
    try:
        file = json.loads(text)
        level = file if subgraph is None else file["subgraphs"][int(subgraph)]
        name = level[section][int(index)][key]
    except (LookupError, TypeError, ValueError, RecursionError):
        return ""
    return f" (node {name!r:.80})" if isinstance(name, str) else ""
