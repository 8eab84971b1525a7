"""What the user has decided in the import dialog. All else is left to the proposal."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from gradloom.core.document.images import ImageTransform
from gradloom.core.document.sources import (
    TEXT,
    Augmentation,
    FileData,
    Holdout,
    Kind,
    Origin,
    PretrainedTokenizer,
    ReadOptions,
    Role,
)
from gradloom.core.document.state import TrainingSettings
from gradloom.core.tasks import RECONSTRUCTION, TASKS, TaskName


@dataclass(frozen=True)
class ImportChoices:
    """The choices made so far. Each `with_` method returns a changed copy."""

    origin: Origin
    roles: Mapping[str, Role] = field(default_factory=dict)
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    task: TaskName | None = None
    window: int = 0
    holdout: Holdout = field(default_factory=Holdout)
    reading: ReadOptions = field(default_factory=ReadOptions)
    augmentation: Augmentation = field(default_factory=Augmentation)
    settings: TrainingSettings = field(default_factory=TrainingSettings)
    """For the seed and the validation share."""
    horizon: int = 0
    series_id: str | None = None
    known_ahead: tuple[str, ...] | None = None
    is_table: bool = False
    """Whether a text file is to be read as a table, whatever it looks like."""
    has_share: bool = False
    """Whether the validation share was chosen. If not, it is the task's usual one."""
    tokenizer: PretrainedTokenizer | None = None
    """That of the pretrained model that is chosen."""

    @classmethod
    def behind(cls, source: FileData, settings: TrainingSettings) -> "ImportChoices":
        """The choices that give this source again."""
        return cls(
            source.origin,
            {use.name: use.role for use in source.columns},
            source.kinds,
            source.task,
            source.window,
            source.holdout,
            source.reading,
            source.augmentation,
            settings,
            source.horizon,
            (source.series_id or "") if source.is_series else None,
            (source.known_ahead or ()) if source.is_series else None,
            has_share=True,
        )

    @property
    def is_text(self) -> bool:
        """Whether it is to be read as running text, whatever it looks like."""
        return "prose" in self.kinds.values()

    def settings_for(self, source: FileData) -> TrainingSettings:
        is_chosen = self.has_share or self.settings.validation != TrainingSettings.validation
        if is_chosen or source.task is None:
            return self.settings
        return replace(self.settings, validation=TASKS[source.task].validation)

    def with_share(self, share: float) -> "ImportChoices":
        return replace(self, settings=replace(self.settings, validation=share), has_share=True)

    def read_as(self, is_text: bool | None) -> "ImportChoices":
        """As running text, as a table, or with None as it looks. Other choices are dropped."""
        return ImportChoices(
            self.origin,
            kinds={TEXT: "prose"} if is_text else {},
            reading=ReadOptions(encoding=self.reading.encoding),
            settings=self.settings,
            is_table=is_text is False,
            has_share=self.has_share,
            tokenizer=self.tokenizer,
        )

    def with_window(self, rows: int) -> "ImportChoices":
        """With no window, it is no series, and so has none of a series' other choices."""
        if rows:
            return replace(self, window=rows)
        return replace(self, window=0, horizon=0, series_id=None, known_ahead=None)

    def with_target(self, name: str | None) -> "ImportChoices":
        """With this as the only target; with none, the features are to be reconstructed."""
        roles = {column: role for column, role in self.roles.items() if role != "target"}
        if name is None:
            return replace(self, roles=roles, task=RECONSTRUCTION.name)
        return replace(self, roles={**roles, name: "target"}, task=None)

    def with_task(self, task: TaskName, targets: Iterable[str]) -> "ImportChoices":
        """With another task. The targets stay, and take the kind that it needs."""
        if TASKS[task].predicts_next:
            return self.read_as(is_text=True)
        if not TASKS[task].has_target:
            return self.with_target(None)
        kept: dict[str, Role] = dict.fromkeys(targets, "target")
        kinds = {name: kind for name, kind in self.kinds.items() if name not in kept}
        return replace(self, roles={**self.roles, **kept}, kinds=kinds, task=task)

    def with_role(self, names: Iterable[str], role: Role) -> "ImportChoices":
        changed = dict.fromkeys(names, role)
        moves_target = role == "target" or "target" in map(self.roles.get, changed)
        task = None if moves_target else self.task
        return replace(self, roles={**self.roles, **changed}, task=task)

    def with_kind(self, names: Iterable[str], kind: Kind | None) -> "ImportChoices":
        """With these columns of this kind. None goes back to what the cells suggest."""
        changed = dict.fromkeys(names, kind)
        kinds = {name: kind for name, kind in {**self.kinds, **changed}.items() if kind}
        task = None if "target" in map(self.roles.get, changed) else self.task
        return replace(self, kinds=kinds, task=task)

    def with_reading(self, option: str, value: object) -> "ImportChoices":
        return replace(self, reading=changed_reading(self.reading, option, value))

    def with_image_shape(
        self, shape: tuple[int, ...], transform: ImageTransform | None
    ) -> "ImportChoices":
        """The transform in use goes with it, since a shape alone means stretching."""
        return self.with_reading("image_shape", shape).with_reading("image_transform", transform)

    def with_missing(self, spellings: Iterable[str]) -> "ImportChoices":
        """With these read as missing too."""
        return self.with_reading(
            "missing", tuple(dict.fromkeys([*self.reading.missing, *spellings]))
        )

    def with_holdout(self, option: str, value: object) -> "ImportChoices":
        return replace(self, holdout=Holdout(**{**vars(self.holdout), option: value}))

    def with_order(self, ordered: bool | None) -> "ImportChoices":
        return replace(self, holdout=replace(self.holdout, ordered=ordered, drifts_with=None))

    def with_group(self, group: str | Literal[False] | None) -> "ImportChoices":
        """As `Holdout.group`; False keeps not even equal rows together."""
        name, groups_copies = ("", False) if group is False else (group, True)
        return replace(self, holdout=replace(self.holdout, group=name, groups_copies=groups_copies))


def changed_reading(reading: ReadOptions, option: str, value: object) -> ReadOptions:
    return ReadOptions(**{**vars(reading), option: value})
