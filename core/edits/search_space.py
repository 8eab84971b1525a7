"""Keeps the marks of a sweep right as their nodes are copied or changed."""

from collections.abc import Mapping

from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import checked_distribution, hyperparameter_setting
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Distribution,
    Hyperparameter,
)
from gradloom.core.nodes.settings import SubgraphName


def search_space_under(
    document: Document, new_ids: Mapping[int, int]
) -> dict[Hyperparameter, Distribution]:
    """The marks of some nodes, as they are to be stored for their copies."""
    return {
        hyperparameter._replace(node_id=new_ids[hyperparameter.node_id]): distribution
        for hyperparameter, distribution in document.variations.items()
        if hyperparameter.node_id is not None and hyperparameter.node_id in new_ids
    }


def with_subgraphs_renamed(
    document: Document, marks: Mapping[Hyperparameter, Distribution], new_names: Mapping[str, str]
) -> dict[Hyperparameter, Distribution]:
    """A Call may be marked to try several subgraphs, which it lists by name."""
    renamed = dict(marks)
    for hyperparameter, marked in marks.items():
        if isinstance(marked, CategoricalDistribution) and isinstance(
            hyperparameter_setting(document, hyperparameter), SubgraphName
        ):
            names = (new_names.get(name, name) for name in marked.values)
            renamed[hyperparameter] = CategoricalDistribution(tuple(dict.fromkeys(names)))
    return renamed


def drop_unfit_distributions(document: Document, node_id: int) -> None:
    """After a change of type. A file that held one of them would not open."""
    for hyperparameter in [
        hyperparameter
        for hyperparameter in document.variations
        if hyperparameter.node_id == node_id
    ]:
        try:
            checked_distribution(document, hyperparameter, document.variations[hyperparameter])
        except GradloomError:
            document.variations.put(hyperparameter, None)
