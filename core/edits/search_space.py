"""Keeps the marks of a sweep right as their nodes are copied or changed."""

from collections.abc import Mapping

from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import checked_variation, knob_setting
from gradloom.core.document.search_space import Choices, Knob, Variation
from gradloom.core.nodes.settings import SubgraphName


def marks_under(document: Document, new_ids: Mapping[int, int]) -> dict[Knob, Variation]:
    """The marks of some nodes, as they are to be stored for their copies."""
    return {
        knob._replace(node_id=new_ids[knob.node_id]): variation
        for knob, variation in document.variations.items()
        if knob.node_id is not None and knob.node_id in new_ids
    }


def with_subgraphs_renamed(
    document: Document, marks: Mapping[Knob, Variation], new_names: Mapping[str, str]
) -> dict[Knob, Variation]:
    """A Call may be marked to try several subgraphs, which it lists by name."""
    renamed = dict(marks)
    for knob, marked in marks.items():
        if isinstance(marked, Choices) and isinstance(knob_setting(document, knob), SubgraphName):
            names = (new_names.get(name, name) for name in marked.values)
            renamed[knob] = Choices(tuple(dict.fromkeys(names)))
    return renamed


def drop_unfit_marks(document: Document, node_id: int) -> None:
    """After a change of type. A file that held one of them would not open."""
    for knob in [knob for knob in document.variations if knob.node_id == node_id]:
        try:
            checked_variation(document, knob, document.variations[knob])
        except GradloomError:
            document.variations.put(knob, None)
