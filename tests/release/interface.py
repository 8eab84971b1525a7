"""The interface that the manual shows, one fact a line. Run as a module, it pins the new facts."""

import ast
import dataclasses
import inspect
import io
import json
import re
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import typer

from gradloom import core
from gradloom.app.cli import main
from gradloom.app.cli.application import app
from gradloom.core.base.numeric_settings import NumericSettings
from gradloom.core.nodes import BUILT_IN_TYPES

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("interface.txt")

_PAGES = [ROOT / "README.md", *ROOT.glob("docs/guide.md"), *ROOT.glob("docs/reference/*.md")]
MANUAL = "\n".join(page.read_text("utf-8") for page in _PAGES)
CODE = "\n".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.S))
_MADE_BY_GRADLOOM = re.compile("Analysis|Edge|Finding|Node|Run|Runner|Subgraph|.*Error")

JSON_COMMANDS = [
    "data rows.csv",
    "new rows.csv --target kind --out model.json",
    "train model.json --epochs 1 --device cpu --out model.json",
    "new rows.csv --target size --test 0.2 --out sizes.json",
    "train sizes.json --epochs 1 --device cpu",
    "predict model.json rows.csv",
    "convert model.json copy.json",
    "check example:unstable --write-baseline baseline.json",
    "check example:unstable --baseline baseline.json",
    "check model.json --run",
    "summary model.json",
    "summary model.json --profile",
    "devices",
    "sweep model.json --vary optimizer=SGD --trials 1 --epochs 1 --device cpu --study study",
]
FAILING_COMMANDS = [
    "check absent.json",
    "sweep model.json --vary hidden1.units=0 --trials 1 --device cpu --study failing",
]


def python_facts():
    for name in core.__all__:
        yield from _member_facts(name, getattr(core, name))
    graph = core.ComputeGraph()
    for made in graph, graph.subgraph("body"), core.GradloomError(""):
        yield from (f"{type(made).__name__}.{key}" for key in vars(made) if key[0] != "_")


def _member_facts(name, member):
    yield name
    if inspect.ismodule(member):
        for function in ("prepare", "run", "supports_device"):
            yield from _member_facts(f"{name}.{function}", getattr(member, function))
    elif inspect.isclass(member):
        yield from _class_facts(name, member)
    elif callable(member):
        yield from _signature_facts(name, member)


def _class_facts(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("gradloom")]
    public = [base.__name__ for base in kind.__mro__[1:] if base.__name__ in core.__all__]
    yield from (f"{name} is a {base}" for base in public)
    if not _MADE_BY_GRADLOOM.fullmatch(name):
        yield from _signature_facts(name, kind)
    members = {key for base in ours for key in vars(base)}
    if dataclasses.is_dataclass(kind):
        members |= {field.name for field in dataclasses.fields(kind)}
    if issubclass(kind, NumericSettings):
        members = {field.name for field in dataclasses.fields(kind)}
    for key in members:
        if not key.startswith("_"):
            yield from _member_facts(f"{name}.{key}", getattr(kind, key, None))
        elif key in ("__getitem__", "__contains__", "__iter__", "__len__", "__str__"):
            yield f"{name}.{key}"


def _signature_facts(name, function):
    """A parameter may be added, at the end and with a default."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = []
    for place, parameter in enumerate(parameters):
        text = str(parameter.replace(annotation=parameter.empty))
        is_by_place = parameter.kind <= parameter.VAR_POSITIONAL
        yield f"{name} takes {text}" + (f" at {place}" if is_by_place else "")
        if parameter.default is parameter.empty and not text.startswith("*"):
            required.append(parameter.name)
    yield f"{name} requires ({', '.join(required)})"


def node_facts():
    for name, node in BUILT_IN_TYPES.items():
        yield f"{name} requires {node.required_ports} wired"
        yield from (f"{name} port {place} is {port}" for place, port in enumerate(node.ports))
        if node.more_ports:
            yield f"{name} takes any number of inputs"
        for key, setting in node.settings.items():
            yield f"{name}.{key} defaults to {json.dumps(setting.to_json(setting.default))}"
            yield from (f"{name}.{key} may be {x}" for x in getattr(setting, "options", ()))
            if setting.optional:
                yield f"{name}.{key} may be null"


def command_facts():
    root = typer.main.get_command(app)
    for name, command in {"gradloom": root, **root.commands}.items():
        hints = get_type_hints(command.callback)
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p.param_type_name == "option"]
        required = [f"{sum(p.required for p in arguments)} arguments"]
        yield f"{name} requires {', '.join(required + [p.opts[0] for p in options if p.required])}"
        yield from (f"{name} argument {n} is {p.metavar}" for n, p in enumerate(arguments))
        for option in options:
            for flag in (*option.opts, *option.secondary_opts):
                yield f"{name} {flag}" + ("" if option.is_flag else " VALUE")
                yield from (f"{name} {flag} {x}" for x in _choices(hints.get(option.name)))
                if option.multiple:
                    yield f"{name} {flag} repeats"
                if option.default is not None and not option.is_flag:
                    yield f"{name} {flag} defaults to {option.default}"


def _choices(hint):
    if get_origin(hint) is Literal:
        return get_args(hint)
    return [choice for part in get_args(hint) for choice in _choices(part)]


def json_facts():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rows = (f"{n / 7},{n * n % 11 / 3},{'ab'[n > 30]}\n" for n in range(60))
        Path("rows.csv").write_text("size,weight,kind\n" + "".join(rows))
        for line in JSON_COMMANDS + FAILING_COMMANDS:
            out = io.StringIO()
            with redirect_stdout(out), redirect_stderr(io.StringIO()), suppress(SystemExit):
                main([*line.split(), "--json"])
            result = json.loads(out.getvalue())
            assert ("error" in result) == (line in FAILING_COMMANDS), f"{line}: {result}"
            yield from _key_facts(line.split()[0] + " ", result)


def _key_facts(path, value):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key != "params":  # whose keys are the user's
                yield from _key_facts(f"{path}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _key_facts(f"{path}[]", item)
    elif value is not None:
        yield f"{path} is a {({bool: 'flag', str: 'string'}).get(type(value), 'number')}"


def finding_facts():
    """The codes that the manual lists and the source uses. Other tests provoke each of them."""
    manual = (ROOT / "docs/reference/findings.md").read_text("utf-8")
    literals = {
        node.value
        for package in ("analysis", "lowering", "ir", "nodes", "training")
        for path in (ROOT / "core" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant)
    }
    return literals.intersection(re.findall(r"^### `(.*)`", manual, re.M))


PARTS = {
    "python": python_facts,
    "node": node_facts,
    "command": command_facts,
    "json": json_facts,
    "finding": finding_facts,
}


def facts_of(part):
    return {f"{part} {fact}" for fact in PARTS[part]()}


def is_documented(fact):
    """Node types and finding codes all are, as other tests show."""
    part, subject, *rest = fact.split()
    if part == "python":
        member = subject.rpartition(".")[2]
        if rest[:1] != ["takes"]:
            return member.startswith("__") or _is_shown(member) or subject in core.__all__
        parameter = re.match(r"\**(\w+)", rest[1])[1]
        is_setting = subject in core.__all__ and _is_shown(parameter)
        return is_setting or _is_shown(rf"{member}\([^`\n]*\b{parameter}")
    if part == "command" and rest[0].startswith("-"):
        default = rf"[^\n]*\b{re.escape(rest[-1])}\b" if "defaults" in rest else ""
        return bool(re.search(rf"{rest[0]}(?![\w-]){default}", MANUAL))
    return part != "json" or all(map(_is_shown, re.findall(r"\w+", rest[0])))


def _is_shown(pattern):
    return bool(re.search(rf"\b{pattern}\b", CODE))


def pinned_facts():
    return set(PINNED.read_text("utf-8").splitlines())


if __name__ == "__main__":
    facts = pinned_facts().union(*(filter(is_documented, facts_of(part)) for part in PARTS))
    PINNED.write_text("".join(f"{fact}\n" for fact in sorted(facts)), "utf-8")
