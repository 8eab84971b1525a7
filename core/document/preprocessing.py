"""The fitted preprocessing: how columns become numbers, as learned from the training rows."""

from dataclasses import dataclass, field

from gradloom.core.base.errors import DataError
from gradloom.core.document.sources import ReadOptions
from gradloom.core.tasks import TASKS, TaskName


@dataclass(frozen=True)
class SavedEncoder:
    """A column's fitted encoder as a document knows it: plain data, whose fields are saved.

    Each is an instance of an `Encoder` of `core.data.encoders`, which adds the behaviour.
    """

    name: str
    """Of the column."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels by index, if the column holds one of several."""
        return ()

    @property
    def token_labels(self) -> tuple[str, ...]:
        """Each token as it is shown, by id, if the column is running text."""
        return ()


@dataclass(frozen=True)
class Preprocessing:
    task: TaskName
    features: tuple[SavedEncoder, ...]
    targets: tuple[SavedEncoder, ...] = ()
    """Empty for a reconstruction, and for a language model."""
    window: int = 0
    time: str | None = None
    """The date column that puts a series in order."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    """How the training file was read, which settles what a further file leaves in doubt."""
    horizon: int = 0
    series_id: str | None = None
    known_ahead: tuple[str, ...] = ()
    clock: str | None = None
    """These four are as in `FileData`."""

    def __post_init__(self) -> None:
        task, are_classes = TASKS[self.task], [bool(target.classes) for target in self.targets]
        if task.predicts_next:
            fits = len(self.features) == 1 and not self.targets and bool(self.labels)
        elif task.predicts_classes:
            fits = are_classes == [True]
        else:
            fits = bool(self.targets) == task.has_target and not any(are_classes)
        if not self.features or not fits or self.window < 0:
            raise DataError(f"The features, targets and window do not suit {self.task}.")
        ahead = {feature.name for feature in self.features} - {t.name for t in self.targets}
        is_series = self.horizon or self.series_id or self.known_ahead
        if (is_series and not self.window) or not ahead.issuperset(self.known_ahead):
            raise DataError("The horizon, series id and columns known ahead do not suit the data.")

    @property
    def is_language(self) -> bool:
        return TASKS[self.task].predicts_next

    @property
    def steps_forecast(self) -> int:
        return max(self.horizon, 1)

    @property
    def rows_ahead(self) -> int:
        """The forecast rows that an example holds after its window, for what is known ahead."""
        return self.steps_forecast if self.known_ahead else 0

    @property
    def steps(self) -> int:
        """The rows in an example of a series, and 0 for other data."""
        return self.window + self.rows_ahead

    def is_known_ahead(self, name: str) -> bool:
        return name in self.known_ahead or name == self.series_id

    @property
    def labels(self) -> tuple[str, ...]:
        """The target's classes, by index. Empty unless the task predicts classes."""
        return self.targets[0].classes if self.targets else self.features[0].token_labels
