"""One trainer's part of a run, and how its weights rejoin a document that has been edited."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gradloom.app.session.commands import keep_for_undo
from gradloom.app.session.workspace import Workspace
from gradloom.core.document.document import Document
from gradloom.core.document.runs import Outcome
from gradloom.core.document.state import Checkpoint, Progress
from gradloom.core.edits.undoing import come_or_gone, moved_weights
from gradloom.core.graph.journal import Change
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.records import NodeTable


@dataclass(eq=False)
class TrainerSession:
    trained: Document
    """The trainer's copy, which edits do not reach."""
    is_single_step: bool
    outcome: Outcome | None = None
    """Set if the run ends with it."""
    is_ending: bool = False
    is_ahead: bool = False
    """Whether the trainer has weights that the document lacks."""
    has_handed_over: bool = False
    data_stamp: str = ""
    """Of the files that it trains on, once it has started."""
    reached: Progress | None = None
    """How far the trainer has come, whichever weights it hands over."""
    _edited: set[LeafKey | int] = field(default_factory=set)
    """Tensors, or whole nodes, that the user has set since it began. They keep their values."""
    _moves: list[dict[LeafKey, LeafKey]] = field(default_factory=list)

    def can_follow_live(self, changes: Sequence[Change], document: Document) -> bool:
        """Whether only the optimizer's numbers have changed."""
        old, new = self.trained.training, document.training
        return (
            not self.is_ending
            and all(c.table is document.properties and c.key == "training" for c in changes)
            and old.optimizer.name == new.optimizer.name
            and replace(old, optimizer=new.optimizer) == new
        )

    def follow(self, changes: Sequence[Change], document: Document) -> None:
        moves, nodes = moved_weights(document, changes), come_or_gone(changes)
        self._moves.append(moves)
        moved = {*moves, *moves.values()}
        for change in changes:
            if change.table is document.values:
                key = change.key
                if key not in moved and nodes.isdisjoint((key.node_id, *key.calls)):
                    self._edited.add(key)
            elif _restarts_weights(change):
                self._edited.add(change.key)

    def hand_over(self, learned: Checkpoint, workspace: Workspace) -> None:
        """Weights that no longer have a place go to the undo step that would give them one."""
        document, values, moments = workspace.document, {}, {}
        homeless: list[Change] = []
        for old_key, value in learned.values.items():
            key, memory = self._present(old_key), learned.moments.get(old_key)
            if not self._edited.isdisjoint((key, key.node_id)):
                continue
            values[key], held = value, document.values.get(key)
            if memory is not None:
                moments[key] = memory
            if not document.knows(key):
                homeless.append(Change(document.values, key, value, None))
                homeless.append(Change(document.moments, key, memory, None))
            elif held is not None and held.shape != value.shape:
                homeless.append(Change(document.values, key, held, value))
                homeless.append(Change(document.moments, key, document.moments.get(key), memory))
        keep_for_undo(workspace.undo_stack, homeless)
        is_same_data = self.trained.data_source == document.data_source
        fitted = learned.preprocessing if is_same_data else None
        document.adopt(replace(learned, values=values, moments=moments, preprocessing=fitted))
        self.trained.adopt(learned)
        self.is_ahead, self.has_handed_over = False, True

    def _present(self, key: LeafKey) -> LeafKey:
        for moves in self._moves:
            key = moves.get(key, key)
        return key


def _restarts_weights(change: Change) -> bool:
    """Another `init` asks for fresh weights, even where the document held none yet."""
    if not isinstance(change.table, NodeTable) or None in (change.old, change.new):
        return False
    return bool(change.old.settings.get("init") != change.new.settings.get("init"))
