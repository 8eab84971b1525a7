"""A damaged graph file is refused, or else it analyses, saves and reloads."""

import json
from pathlib import Path
from random import Random

import pytest

from gradloom.core.analysis import analyze_document
from gradloom.core.analysis.costs import example_types, summarize
from gradloom.core.base.errors import FileError
from gradloom.core.exchange.files import open_model
from gradloom.core.formats.document_file import decode_document, encode_document
from tests.fuzzing.mutations import damaged_bytes, damaged_tree

ROOT = Path(__file__).parents[2]
EXAMPLES = ("cnn", "lstm", "newton", "transformer", "vae")
SAMPLES = {
    "every section": ROOT / "tests/release/version1/every_key.gradloom.json",
    **{name: ROOT / f"resources/examples/{name}.gradloom.json" for name in EXAMPLES},
}


def mutant(sample, seed):
    data, random = SAMPLES[sample].read_bytes(), Random(seed)
    if seed % 4 == 0:
        return damaged_bytes(data, random)
    return json.dumps(damaged_tree(json.loads(data), random)).encode()


def survivors(sample, seeds, path):
    """How many of the mutants opened. The one at fault stays in `path`."""
    count = 0
    for seed in seeds:
        path.write_bytes(mutant(sample, seed))
        try:
            document = open_model(path).document
        except FileError:
            continue
        analyze_document(document, {})
        summarize(document.graph, example_types(document, {}))
        saved = encode_document(document)
        assert encode_document(decode_document(saved)) == saved
        count += 1
    return count


@pytest.mark.parametrize("sample", SAMPLES)
def test_mutants_open_cleanly_or_are_refused(capped, tmp_path, sample):
    seeds = range(300 if sample == "every section" else 60)
    assert 0 < capped(survivors, sample, seeds, tmp_path / "mutant.json") < len(seeds)


def test_an_input_without_a_dtype_is_summarized_as_float32():
    nodes = [{"name": "x", "type": "Input", "settings": {"shape": [5], "dtype": None}}]
    text = json.dumps({"format": "gradloom", "version": 1, "nodes": nodes})
    document = decode_document(text.encode())
    assert summarize(document.graph, example_types(document, {})).total.output_bytes == 20
