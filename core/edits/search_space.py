"""Keeps the search space right as its nodes are copied or changed."""

from collections.abc import Mapping

from gradloom.core.base.errors import GradloomError
from gradloom.core.document.hyperparameters import checked_distribution, hyperparameter_setting
from gradloom.core.document.model import Model
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Distribution,
    Hyperparameter,
)
from gradloom.core.nodes.settings import SubgraphName


def search_space_under(
    model: Model, new_ids: Mapping[int, int]
) -> dict[Hyperparameter, Distribution]:
    """The distributions of some nodes, as they are to be stored for their copies."""
    return {
        hyperparameter._replace(node_id=new_ids[hyperparameter.node_id]): distribution
        for hyperparameter, distribution in model.search_space.items()
        if hyperparameter.node_id is not None and hyperparameter.node_id in new_ids
    }


def with_subgraphs_renamed(
    model: Model, space: Mapping[Hyperparameter, Distribution], new_names: Mapping[str, str]
) -> dict[Hyperparameter, Distribution]:
    """The search space with new names where a Call is to try several subgraphs."""
    renamed = dict(space)
    for hyperparameter, distribution in space.items():
        if isinstance(distribution, CategoricalDistribution) and isinstance(
            hyperparameter_setting(model, hyperparameter), SubgraphName
        ):
            names = (new_names.get(name, name) for name in distribution.values)
            renamed[hyperparameter] = CategoricalDistribution(tuple(dict.fromkeys(names)))
    return renamed


def drop_unfit_distributions(model: Model, node_id: int) -> None:
    """Remove those that a node's new type refuses, as a file that held one would not open."""
    for hyperparameter in [
        hyperparameter for hyperparameter in model.search_space if hyperparameter.node_id == node_id
    ]:
        try:
            checked_distribution(model, hyperparameter, model.search_space[hyperparameter])
        except GradloomError:
            model.search_space.put(hyperparameter, None)
