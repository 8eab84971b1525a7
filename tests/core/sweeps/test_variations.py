import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.base.optimizers import SGD, Adam, AdamW
from gradloom.core.base.schedules import CosineDecay
from gradloom.core.document.hyperparameters import (
    apply_values,
    find_hyperparameter,
    hyperparameter_name,
    hyperparameter_value,
    parse_distribution,
    training_hyperparameters,
)
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Hyperparameter,
    RangeDistribution,
    distribution_text,
)
from gradloom.core.edits.grouping import group
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.sweeps.space import SearchSpace
from tests.core.sweeps.sweeping import marked


def parsed(name, text):
    document = marked("xor", {})
    return parse_distribution(document, find_hyperparameter(document, name), text)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("learning_rate", "1e-4:1e-1:log", RangeDistribution(1e-4, 0.1, True)),
        ("lr", " 0 : 1 ", RangeDistribution(0.0, 1.0)),
        ("hidden.units", "4:64", RangeDistribution(4, 64)),
        ("hidden.units", "16, 32,16", CategoricalDistribution((16, 32))),
        ("hidden.bias", "true,False", CategoricalDistribution((True, False))),
        ("optimizer", "sgd,AdamW", CategoricalDistribution(("SGD", "AdamW"))),
        ("clip_norm", "none,1", CategoricalDistribution((None, 1.0))),
        ("points.shape", "[batch,2],(3)", CategoricalDistribution((("batch", 2), (3,)))),
        ("points.columns", '[a,"b,c:d"],[]', CategoricalDistribution((("a", "b,c:d"), ()))),
    ],
)
def test_text_reads_and_is_written_back(name, text, expected):
    assert repr(parsed(name, text)) == repr(expected)
    assert parsed(name, distribution_text(expected)) == expected


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("learning_rat", "1,2", "Did you mean 'learning_rate'"),
        ("hiden.units", "1,2", "Did you mean 'hidden.units'"),
        ("hidden.unit", "1,2", "Did you mean 'hidden.units'"),
        ("hidden", "1,2", "It has hidden.units"),
        ("optimizer", "Adam,SDG", "Did you mean 'SGD'"),
        ("validation", "0.1,0.2", "same validation rows"),
        ("hidden.units", "1.5,2", "whole number"),
        ("hidden.units", "0:8", "at least 1"),
        ("hidden.units", "8,", "lacks a value"),
        ("hidden.bias", "false:true", "cannot be a range"),
        ("learning_rate", "0:1:log", "above 0"),
        ("learning_rate", "1:0.1", "low to high"),
        ("learning_rate", "1:2:3", "LOW:HIGH:log"),
        ("learning_rate", "nan,1", "finite"),
        ("loss.weight", "0:inf", "finite"),
        ("clip_norm", "none:1", "finite"),
        ("beta1", "0.5:1", "below 1"),
        ("epochs", "0,1", "at least 1"),
    ],
)
def test_a_mistake_names_its_cure(name, text, words):
    with pytest.raises(GradloomError, match=words):
        parsed(name, text)


NAMES = "learning_rate", "patience", "schedule", "hidden.units", "points.columns", "points.shape"
PIECES = [*',,::[]()" -', "1", "2", "0.5", "1e400", "log", "none", "a", "nan"]


@given(st.sampled_from(NAMES), st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_text_is_refused_or_round_trips(name, text):
    try:
        distribution = parsed(name, text)
    except GradloomError:
        return
    assert parsed(name, distribution_text(distribution)) == distribution


def test_every_setting_of_every_node_can_be_listed_and_saved():
    document = marked("xor", {})
    for kind, declaration in NODE_TYPES.items():
        node = document.graph.add_node(kind)
        for name, value in node.settings.items():
            hyperparameter = find_hyperparameter(document, f"{node.name}.{name}")
            distribution = CategoricalDistribution((declaration.settings[name].validate(value),))
            assert repr(
                parse_distribution(document, hyperparameter, distribution_text(distribution))
            ) == repr(distribution)
            document.search_space.put(hyperparameter, distribution)
    assert dict(decode_document(encode_document(document)).search_space) == dict(
        document.search_space
    )


def test_a_mark_follows_its_node_and_goes_with_it():
    document = marked("xor", {"hidden.units": "2:8:log"})
    (hyperparameter,) = document.search_space
    document.graph.rename(hyperparameter.node_id, "a.b")
    group(document, document.graph, [hyperparameter.node_id])
    assert hyperparameter_name(document, hyperparameter) == "block/a.b.units"
    reopened = decode_document(encode_document(document))
    assert reopened.search_space[
        find_hyperparameter(reopened, "block/a.b.units")
    ] == RangeDistribution(2, 8, True)
    with document.journal.transaction() as removal:
        document.remove_nodes([hyperparameter.node_id])
    assert not document.search_space
    document.journal.revert(removal)
    assert hyperparameter in document.search_space


@pytest.mark.parametrize(
    "entry",
    [
        {"setting": "learning_rate"},
        {"setting": "learning_rate", "values": []},
        {"setting": "learning_rate", "range": [1, 0]},
        {"setting": "device", "values": ["cpu"]},
        {"node": "hidden", "setting": "units", "values": [{}]},
        {"node": "absent", "setting": "units", "values": [1]},
    ],
)
def test_a_bad_mark_in_a_file_is_placed(entry):
    file = {**json.loads(encode_document(marked("xor", {}))), "variations": [entry]}
    with pytest.raises(FileError, match=r"\$\.variations\[0\]"):
        decode_document(json.dumps(file).encode())


def test_values_change_only_what_they_name():
    document = marked("xor", {}, optimizer=Adam(0.5, beta1=0.7))
    before = document.training
    values = {"optimizer": "AdamW", "schedule": "CosineDecay", "seed": 9, "momentum": 0.1}
    apply_values(document, {Hyperparameter(None, name): value for name, value in values.items()})
    schedule = CosineDecay(before.epochs)
    assert document.training == replace(before, optimizer=AdamW(0.5, 0.7), schedule=schedule)
    assert hyperparameter_value(document, Hyperparameter(None, "seed")) == document.seed == 9


def test_an_optimizers_setting_counts_only_where_it_has_an_effect():
    document = marked("xor", {"momentum": "0.5,0.9"}, optimizer=SGD())
    with pytest.raises(GradloomError, match="optimizer=Momentum"):
        SearchSpace(document)
    assert "momentum" in training_hyperparameters(document)
    assert "beta1" not in training_hyperparameters(document)
    both = {"momentum": "0.5,0.9", "optimizer": "SGD,Momentum", "hidden.units": "2:5"}
    assert SearchSpace(marked("xor", both)).size == (1 + 2) * 4
