"""One trainer's part of a run, and how its weights rejoin a document that has been edited."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gradloom.app.session.commands import EditCommand
from gradloom.app.session.editing.block_edits import input_types
from gradloom.app.session.workspace import Workspace
from gradloom.core.document.document import Document
from gradloom.core.document.runs import Outcome
from gradloom.core.document.state import Checkpoint, Progress, TrainingSettings
from gradloom.core.document.weights import ParameterId
from gradloom.core.edits.undoing import Replaced, added_or_removed
from gradloom.core.graph.journal import Change
from gradloom.core.graph.records import NodeTable


@dataclass(eq=False)
class TrainerSession:
    """The state of one trainer, from its start until a pause or an edit ends it."""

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
    _edited: set[ParameterId | int] = field(default_factory=set)
    """Parameters, or whole nodes, that the user has set since it began. They keep their values."""

    def can_follow_live(self, changes: Sequence[Change], document: Document) -> bool:
        """Whether only the optimizers' numbers have changed."""
        old, new = self.trained.training, document.training
        return (
            not self.is_ending
            and all(c.table is document.properties and c.key == "training" for c in changes)
            and _optimizer_types(old) == _optimizer_types(new)
            and replace(old, optimizer=new.optimizer, groups=new.groups) == new
        )

    def follow(self, changes: Sequence[Change], document: Document) -> None:
        """Note the weights that an edit sets. One that adds, removes or moves them sets none."""
        ids, nodes = document.weights.ids, added_or_removed(changes)
        if any(change.table is ids for change in changes):
            return
        for change in changes:
            if change.table is document.values:
                key = ids.key_of(change.key)
                if nodes.isdisjoint((key.node_id, *key.calls)):
                    self._edited.add(change.key)
            elif _restarts_weights(change):
                self._edited.add(change.key)

    def hand_over(self, learned: Checkpoint, workspace: Workspace) -> None:
        """Give the document what was learned, under the keys that its parameters now have."""
        document, values, moments = workspace.document, {}, {}
        replaced: list[Replaced] = []
        for old_key, value in learned.values.items():
            parameter = self.trained.weights.ids.id_of(old_key)
            key, memory = document.weights.ids.key_of(parameter), learned.moments.get(old_key)
            if not self._edited.isdisjoint((parameter, old_key.node_id, key.node_id)):
                continue
            values[key], held = value, document.values.get(key)
            if memory is not None:
                moments[key] = memory
            if held is not None and held.shape != value.shape:
                replaced.append(Replaced(parameter, held, document.moments.get(key)))
        if replaced:
            _keep_for_undo(workspace, replaced)
        is_same_data = self.trained.data_source == document.data_source
        fitted = learned.preprocessing if is_same_data else None
        document.adopt(replace(learned, values=values, moments=moments, preprocessing=fitted))
        self.trained.adopt(learned)
        self.is_ahead, self.has_handed_over = False, True


def _optimizer_types(settings: TrainingSettings) -> list[tuple[str, str]]:
    names = ["", *(group.name for group in settings.groups)]
    return [(name, settings.optimizer_of(name).name) for name in names]


def _keep_for_undo(workspace: Workspace, replaced: Sequence[Replaced]) -> None:
    """Offer them to every undo step, since any edit upstream of a layer may have resized it."""
    stack, types = workspace.undo_stack, input_types(workspace)
    for command in map(stack.command, range(stack.count())):
        if isinstance(command, EditCommand):
            command.keep(replaced, types)


def _restarts_weights(change: Change) -> bool:
    """Whether it sets another `init`, which asks for fresh weights even if none were stored."""
    if not isinstance(change.table, NodeTable) or None in (change.old, change.new):
        return False
    return bool(change.old.settings.get("init") != change.new.settings.get("init"))
