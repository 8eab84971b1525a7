"""Trains the starter for a text file, with no setting touched, and gives its loss and its words.

The validation loss is `evaluate`'s, over all of the last tenth of the text. Words are counted in
2,000 characters that the model writes at a temperature of 0.8: the share of them that the
training text has too. On tiny Shakespeare, nanoGPT publishes a loss of 1.88 for this size of
model and run.
"""

import argparse
import re
import time
from pathlib import Path

from benchmarks.tables import print_table
from gradloom.core.data import load_dataset, prepare, propose, read_table, starter_document
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.evaluation import evaluate
from gradloom.core.generation.decoding import Decoding
from gradloom.core.generation.text import TextStream, language_model
from gradloom.core.tasks import LANGUAGE
from gradloom.core.training.trainer import Trainer

_WRITTEN = 2000
_WORD = re.compile(r"[^\W\d_]+")


def starter(path: Path, seed: int) -> Document:
    table, settings = read_table(path), TrainingSettings(seed=seed, validation=LANGUAGE.validation)
    source = propose(table, FileData(path)).source
    return starter_document(source, prepare(table, source, settings).summary, settings)


def share_of_words(document: Document, known: set[str]) -> float:
    model = language_model(document, "cpu", _WRITTEN)
    text = TextStream(model, "\n", Decoding(_WRITTEN, temperature=0.8, seed=0)).finish()
    words = _WORD.findall(text.lower())
    return sum(word in known for word in words) / max(len(words), 1)


def rows_of_run(path: Path, seed: int) -> list[list[str]]:
    """One for each epoch. Its seconds are those of reading and training, without the scoring."""
    text = path.read_text(errors="replace").lower()
    known = set(_WORD.findall(text[: len(text) * 9 // 10]))
    started, stages = time.perf_counter(), []
    document = starter(path, seed)
    dataset = load_dataset(document)
    trainer = Trainer(document, dataset, document.training)
    for snapshot in trainer.run():
        if snapshot.epochs:
            seconds = time.perf_counter() - started
            stages.append((snapshot.progress.step, seconds, trainer.checkpoint(document)))
    return [
        [
            str(seed),
            f"{step:,}",
            f"{seconds:.0f}",
            f"{evaluate(stage, dataset, 'validation').scores['log_loss'].value:.3f}",
            f"{share_of_words(stage, known):.0%}",
        ]
        for step, seconds, stage in stages
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    rows = [row for seed in options.seeds for row in rows_of_run(options.text.absolute(), seed)]
    print_table(
        options.text.name, ["Seed", "Steps", "Seconds", "Validation loss", "Known words"], rows
    )


if __name__ == "__main__":
    main()
