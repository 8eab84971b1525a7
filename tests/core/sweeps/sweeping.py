"""What the tests of sweeps share."""

import time
from dataclasses import replace

import psutil

from gradloom.core.data import load_dataset
from gradloom.core.document.hyperparameters import find_hyperparameter, parse_distribution
from gradloom.core.exchange.files import open_model
from gradloom.core.sweeps.sweep import Sweep

PATIENCE_SECONDS = 300


def marked(example, variations, **training):
    document = open_model(f"example:{example}").document
    document.training = replace(document.training, **{"device": "cpu", **training})
    mark(document, variations)
    return document


def mark(document, variations):
    for name, text in variations.items():
        hyperparameter = find_hyperparameter(document, name)
        document.search_space.put(
            hyperparameter, parse_distribution(document, hyperparameter, text)
        )


def sweep_of(document, **options):
    return Sweep(document, load_dataset(document), **{"trials": 20, "workers": 1, **options})


def events_of(sweep):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not sweep.finished:
        assert time.monotonic() < deadline, "the sweep hangs"
        yield from sweep.advance()


def finish(sweep):
    with sweep:
        list(events_of(sweep))
    return sweep


def results(sweep):
    return [
        (run.trial.number, run.trial.values, run.trial.state, run.trial.score, run.figures)
        for _, run in sorted(sweep.ended.items())
    ]


def survivors(processes):
    """Those that do not end by themselves."""
    deadline = time.monotonic() + 20
    while (alive := [p for p in processes if _is_alive(p)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
