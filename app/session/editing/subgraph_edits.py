"""Making, renaming and deleting subgraphs. Each is one undo step."""

from itertools import count

from gradloom.app.session.workspace import Workspace
from gradloom.core.document.document import Document
from gradloom.core.edits.interfaces import rename
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import CallSite
from gradloom.core.ir.trees import flatten
from gradloom.core.layout.arrange import COLUMN_PITCH, ROW_PITCH

# Leaves room for two nodes between the Arguments and the Outputs.
_OUTPUT_COLUMN = 3


def create_subgraph(workspace: Workspace, call_site: CallSite) -> None:
    """Give a Call or While a new subgraph that already works with what is wired into it."""
    document, graph = workspace.document, workspace.graph
    names = (f"{call_site.setting}_{number}" for number in count(1))
    name = next(name for name in names if name not in graph.subgraphs)
    arguments = _argument_names(workspace, graph.nodes[call_site.node_id])

    def create() -> None:
        _start(document, graph.add_subgraph(name), call_site.setting, arguments)
        document.set_settings(call_site.node_id, {call_site.setting: name})

    workspace.edit("New Subgraph", create)


def rename_subgraph(workspace: Workspace, old_name: str, new_name: str) -> None:
    workspace.edit("Rename Subgraph", lambda: rename(workspace.document, old_name, new_name))


def delete_subgraph(workspace: Workspace, name: str) -> None:
    workspace.edit("Delete Subgraph", lambda: workspace.document.remove_subgraph(name))


def _argument_names(workspace: Workspace, caller: NodeRecord) -> list[str]:
    """A name for each tensor that the caller passes. A While's body and cond take the same ones."""
    scope = workspace.scope
    types = [workspace.analysis.type_at(scope.path_to(p)) for p in scope.graph.parents(caller.id)]
    passed = max(1, sum(1 if tree is None else len(flatten(tree)) for tree in types))
    for sibling in scope.inside(caller):
        if len(arguments := sibling.graph.of_type("Argument")) >= passed:
            return [argument.name for argument in arguments]
    return [f"Argument_{number + 1}" for number in range(passed)]


def _start(document: Document, subgraph: GraphModel, role: str, names: list[str]) -> None:
    """Fill a new subgraph. A Call's hands one Argument on, a body all of them; a cond says stop."""

    def add(kind: str, name: str | None, column: int, row: int, **settings: object) -> int:
        node = subgraph.add_node(kind, name, settings)
        document.positions.put(node.id, (column * COLUMN_PITCH, row * ROW_PITCH))
        return node.id

    arguments = [add("Argument", name, 0, row) for row, name in enumerate(names)]
    if role == "cond":
        sources = [add("Constant", None, _OUTPUT_COLUMN - 1, 0, value=False, dtype="bool")]
    else:
        sources = arguments if role == "body" else arguments[:1]
    for row, source in enumerate(sources):
        subgraph.connect(source, add("Output", None, _OUTPUT_COLUMN, row), 0)
