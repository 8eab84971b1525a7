"""A sweep's search space and trials, to and from a file's entries."""

from typing import Any

from msgspec import UNSET, structs

from gradloom.core.base.errors import FileError
from gradloom.core.base.limits import MAX_RANK
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import (
    checked_distribution,
    declared_setting,
    search_space_of,
)
from gradloom.core.document.runs import Trial
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Distribution,
    Hyperparameter,
    RangeDistribution,
)
from gradloom.core.formats.graph_file import entries
from gradloom.core.formats.graph_file.from_file import at, find_node
from gradloom.core.formats.graph_file.to_file import reference_to


def search_space_entries(document: Document) -> list[entries.DistributionEntry]:
    listed = []
    for hyperparameter, distribution in search_space_of(document).items():
        members = (
            {}
            if hyperparameter.node_id is None
            else reference_to(document.graph, hyperparameter.node_id)
        )
        if isinstance(distribution, RangeDistribution):
            members |= {
                "range": (distribution.low, distribution.high),
                "log": distribution.log or UNSET,
            }
        else:
            members["values"] = list(
                map(declared_setting(document, hyperparameter).to_json, distribution.values)
            )
        listed.append(entries.DistributionEntry(setting=hyperparameter.setting, **members))
    return listed


def read_search_space(file: entries.GraphFile, document: Document) -> None:
    for index, entry in enumerate(file.variations):
        with at(f"$.variations[{index}]"):
            node = None
            if entry.node is not UNSET:
                reference = entries.NodeReference(subgraph=entry.subgraph, node=entry.node)
                node = find_node(document.graph, reference)
                if node.declaration is None:
                    continue  # nothing is known of a placeholder's settings
            hyperparameter = Hyperparameter(None if node is None else node.id, entry.setting)
            if hyperparameter in document.search_space:
                raise FileError("An earlier entry is for the same setting.")
            document.search_space.put(
                hyperparameter, checked_distribution(document, hyperparameter, _distribution(entry))
            )


def _distribution(entry: entries.DistributionEntry) -> Distribution:
    if entry.range is not UNSET and entry.values is UNSET:
        return RangeDistribution(*entry.range, entry.log is True)
    if entry.values is not UNSET and entry.range is UNSET:
        return CategoricalDistribution(tuple(entry.values))
    raise FileError("It needs exactly one of 'range' and 'values'.")


def trial_entry(trial: Trial) -> entries.TrialEntry:
    return entries.TrialEntry(**{**vars(trial), "values": dict(trial.values)})


def trial_of(entry: entries.TrialEntry) -> Trial:
    if entry.state == "complete" and entry.score is None:
        raise FileError("A complete trial needs a score.")
    values = {name: _frozen(value) for name, value in entry.values.items()}
    return Trial(**{**structs.asdict(entry), "values": values})


def _frozen(value: Any, depth: int = 0) -> Any:
    if isinstance(value, dict) or depth > MAX_RANK:
        raise FileError("A trial's values must be those of settings.")
    return tuple(_frozen(item, depth + 1) for item in value) if isinstance(value, list) else value
