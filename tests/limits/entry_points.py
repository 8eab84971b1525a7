"""Every entry point for a graph file. Each gives what it had to say, and raises only on a crash."""

import io
from contextlib import redirect_stderr, redirect_stdout

from gradloom.app.cli import main
from gradloom.core import SGD, ComputeGraph, GradloomError, analyze, fit


def command(*arguments):
    """The exit status, and all that was printed."""
    printed = io.StringIO()
    with redirect_stdout(printed), redirect_stderr(printed):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return stop.code or 0, " ".join(printed.getvalue().split())


def _command_entry(name, *others):
    def entry(path):
        beside = [path.with_name(word) if "." in word else word for word in others]
        return command(name, path, *beside)[1]

    return entry


def _said(findings):
    return " ".join(finding.message for finding in findings)


def _load(path):
    ComputeGraph.load(path, "cpu")


def _analyze(path):
    return _said(analyze(ComputeGraph.load(path, "cpu")).findings)


def _step(path):
    graph = ComputeGraph.load(path, "cpu")
    for node in graph:
        if node.operation == "Input":
            graph.randomize(node)
    graph.forward()
    graph.backward()


def _fit(path):
    fit(ComputeGraph.load(path, "cpu"), None, optimizer=SGD(0.01), batch_size=8, epochs=1)


def _save(path):
    ComputeGraph.load(path, "cpu").save(path.with_name("saved.json"))


def _window(path):
    """What the window and its workers do on opening a file."""
    from gradloom.core.analysis import analyze_document, outline
    from gradloom.core.data import load_dataset
    from gradloom.core.exchange.files import open_model
    from gradloom.core.layout.arrange import place_missing

    document = open_model(path).document
    place_missing(document)
    outline(document, {})
    found = analyze_document(document, {}, False).findings
    if document.data_source is not None:
        input_stats = load_dataset(document).summary.input_stats(document.graph)
        found = analyze_document(document, input_stats, False).findings
    return _said(found)


ENTRY_POINTS = {
    "load": _load,
    "analyze": _analyze,
    "step": _step,
    "fit": _fit,
    "save": _save,
    "window": _window,
    "check": _command_entry("check"),
    "summary": _command_entry("summary"),
    "render": _command_entry("render", "out.svg"),
    "train": _command_entry("train", "--epochs", "1", "--device", "cpu"),
    "predict": _command_entry("predict", "rows.csv", "--device", "cpu"),
    "onnx": _command_entry("convert", "out.onnx"),
    "pytorch": _command_entry("convert", "out.py"),
}


def through(entry, path):
    try:
        return ENTRY_POINTS[entry](path) or ""
    except GradloomError as error:
        return str(error)
