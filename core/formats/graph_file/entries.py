"""The shape of a graph file, as the structs that msgspec reads, writes and makes a schema of."""

from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, field

from gradloom.core.base.limits import MAX_RANK
from gradloom.core.base.optimizers import OPTIMIZERS, Optimizer
from gradloom.core.base.schedules import SCHEDULES, Schedule
from gradloom.core.document.curves import LONGEST_MARK
from gradloom.core.document.headline import Headline, RareClass
from gradloom.core.document.runs import Metrics, Outcome
from gradloom.core.document.state import Group, Progress, TrainingSettings
from gradloom.core.formats.graph_file.data_entries import (
    PreprocessingEntry,
    RangeEntry,
    SourceEntry,
)
from gradloom.core.formats.graph_file.lesson_entries import LessonEntry
from gradloom.core.formats.graph_file.split_entries import SplitHistoryEntry
from gradloom.core.formats.graph_file.structs import Count, Entry, mirror
from gradloom.core.tasks import ScoreName

FORMAT = "gradloom"
VERSION = 2

LARGEST_ID = 2**53

Identifier = Annotated[int, Meta(ge=0, le=LARGEST_ID)]
RunId = Annotated[int, Meta(ge=1, le=LARGEST_ID)]
Coordinate = Annotated[float, Meta(ge=-1e9, le=1e9)]
Extent = Annotated[float, Meta(gt=0, le=1e9)]
Layout = dict[str, tuple[Coordinate, Coordinate]]
Element = bool | int | float | Literal["nan", "inf", "-inf"]


class NodeEntry(Entry, kw_only=True):
    """A node. Its id seeds its starting weights, and defaults to its place in the file."""

    id: Identifier | UnsetType = UNSET
    name: str
    type: str
    package: Annotated[
        str | UnsetType, Meta(description="What adds its type. It is named, and never imported.")
    ] = UNSET
    settings: dict[str, Any] = {}
    bypassed: bool | UnsetType = UNSET
    muted: Annotated[list[str] | UnsetType, Meta(description="Codes of muted findings.")] = UNSET
    preview: Annotated[bool | UnsetType, Meta(description="False hides its preview.")] = UNSET


class EdgeEntry(Entry, kw_only=True):
    """A wire from the node named `source` into a port, from 0, of the node named `target`."""

    id: Identifier | UnsetType = UNSET
    source: str
    target: str
    port: Count = 0


class NoteEntry(Entry, kw_only=True):
    """Text on the canvas: a note, or the title of a frame around nodes."""

    kind: Literal["note", "frame"] = "note"
    at: tuple[Coordinate, Coordinate]
    size: tuple[Extent, Extent]
    text: str = ""


class SubgraphEntry(Entry, kw_only=True):
    """A body for Call and While nodes. The names of its nodes are its own."""

    name: str
    nodes: list[NodeEntry] = []
    edges: list[EdgeEntry] = []
    layout: Layout = {}
    notes: list[NoteEntry] = []


class TensorEntry(Entry, kw_only=True):
    """Elements in row-major order: `numbers`, little-endian bytes in `base64`, or the tensor
    that is `stored` under that name in a tensor file, perhaps `transposed`."""

    dtype: str
    shape: Annotated[list[Count], Meta(max_length=MAX_RANK)]
    numbers: list[Element] | UnsetType = UNSET
    base64: bytes | UnsetType = UNSET
    stored: str | UnsetType = UNSET
    transposed: bool | UnsetType = UNSET


class TensorFileEntry(Entry, kw_only=True):
    """A safetensors file in the graph file's folder. It is known by its id, if it is renamed."""

    name: Annotated[str, Meta(pattern=r"^[^/\\\x00]*\.safetensors$")]
    id: Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]


class NodeReference(Entry, kw_only=True):
    """A node by name: at the top level, unless `subgraph` names another home."""

    subgraph: str | UnsetType = UNSET
    node: str


class KeyEntry(NodeReference, kw_only=True):
    """Says whose a stored tensor is."""

    part: Annotated[str, Meta(description="Such as a layer's 'weight'; otherwise empty.")] = ""
    calls: Annotated[
        list[NodeReference] | UnsetType,
        Meta(description="The Calls whose own copy this is, outermost first."),
    ] = UNSET


class LeafEntry(KeyEntry, kw_only=True):
    """A tensor of a node."""

    tensor: TensorEntry


class MomentsEntry(KeyEntry, kw_only=True):
    """The optimizer's memory of one parameter."""

    steps: Count
    tensors: list[TensorEntry]
    optimizer: Annotated[
        str | UnsetType, Meta(description="Its group's type, if that is not the one in `progress`.")
    ] = UNSET


class TensorReference(Entry, kw_only=True, omit_defaults=True):
    """An entry of the document's or a run's `values`, by the ids of its node and Calls."""

    run: RunId | None = None
    node: Identifier
    part: str = ""
    calls: tuple[Identifier, ...] = ()


class RunLeafEntry(KeyEntry, kw_only=True):
    """A tensor of a run's node. Without `tensor`, it is the one that `same_as` names, or else the
    one that the document holds for that node."""

    tensor: TensorEntry | UnsetType = UNSET
    same_as: TensorReference | UnsetType = UNSET


class RunMomentsEntry(KeyEntry, kw_only=True):
    """Without `tensors`, they are those that the document holds."""

    steps: Count
    tensors: list[TensorEntry] | UnsetType = UNSET
    optimizer: str | UnsetType = UNSET


OPTIMIZER_ENTRIES = {name: mirror(kind, {}, tag=name) for name, kind in OPTIMIZERS.items()}
SCHEDULE_ENTRIES = {name: mirror(kind, {}, tag=name) for name, kind in SCHEDULES.items()}
OptimizerEntry: Any = reduce(or_, OPTIMIZER_ENTRIES.values())
GroupEntry: Any = mirror(Group, {Optimizer | None: OptimizerEntry | None})
TrainingEntry: Any = mirror(
    TrainingSettings,
    {
        Optimizer: OptimizerEntry,
        tuple[Group, ...]: tuple[GroupEntry, ...] | UnsetType,
        Schedule | None: reduce(or_, SCHEDULE_ENTRIES.values()) | None,
    },
)
ProgressEntry: Any = mirror(Progress, {int: Count})
MetricsEntry: Any = mirror(Metrics, {int: Count}, omit_defaults=True)
RareClassEntry: Any = mirror(RareClass, {})
HeadlineEntry: Any = mirror(
    Headline, {str: ScoreName, RareClass | None: RareClassEntry | None}, omit_defaults=True
)


class ThresholdEntry(Entry, kw_only=True):
    """Of two classes, `positive` is predicted if its probability is at least `probability`."""

    positive: str
    probability: Annotated[float, Meta(ge=0, le=1)]
    weights: Annotated[
        Count | None, Meta(description="The checksum of the weights that it was chosen for.")
    ] = None


class SetupEntry(Entry, kw_only=True):
    """The sections that a document and each of its runs have in common."""

    nodes: list[NodeEntry] = []
    edges: list[EdgeEntry] = []
    layout: Layout = {}
    notes: list[NoteEntry] = []
    subgraphs: list[SubgraphEntry] = []
    seed: Count = 0
    data: SourceEntry | None = None
    preprocessing: PreprocessingEntry | None = None
    threshold: ThresholdEntry | UnsetType = UNSET
    input_ranges: dict[str, tuple[RangeEntry, ...]] | UnsetType = UNSET
    training: TrainingEntry = field(default_factory=TrainingEntry)
    progress: ProgressEntry = field(default_factory=ProgressEntry)


class DistributionEntry(Entry, kw_only=True):
    """A setting that a sweep varies, over a `range` or some `values`. Without `node`, it is a
    training setting."""

    subgraph: str | UnsetType = UNSET
    node: str | UnsetType = UNSET
    setting: str
    range: tuple[int | float, int | float] | UnsetType = UNSET
    log: bool | UnsetType = UNSET
    values: list[Any] | UnsetType = UNSET


class TrialEntry(Entry, kw_only=True, omit_defaults=True):
    """What a run was to the sweep that made it."""

    sweep: RunId
    number: RunId
    values: dict[str, Any]
    state: Literal["complete", "pruned", "failed"]
    score: float | None = None
    metric: ScoreName
    error: str = ""
    device: str = ""


class RunEntry(SetupEntry, kw_only=True):
    """A training run, with what it trained. Its curves and weights are in `run_tensors`."""

    id: RunId
    name: str
    pinned: bool = False
    outcome: Outcome = "finished"
    first_step: Count = 0
    edited: bool = False
    figures: MetricsEntry = field(default_factory=MetricsEntry)
    trial: TrialEntry | None = None
    headline: HeadlineEntry | UnsetType = UNSET


class SeriesEntry(Entry):
    """A value at each of some ascending steps."""

    steps: TensorEntry
    values: TensorEntry


class MarkEntry(Entry):
    """What was changed once `step` steps had been made."""

    step: Identifier
    label: Annotated[str, Meta(max_length=LONGEST_MARK)]


class CurvesEntry(Entry, kw_only=True):
    """Training from the starting weights up to `step`."""

    metric: str | None = None
    headline_metric: str | UnsetType = UNSET
    step: Identifier = 0
    series: dict[str, SeriesEntry] = {}
    marks: list[MarkEntry] = []
    loss_terms: Annotated[
        dict[str, SeriesEntry], Meta(description="Each of several losses, by node name.")
    ] = {}
    kept_step: Annotated[
        Identifier | None, Meta(description="The earlier step whose weights were kept.")
    ] = None


class RunTensorsEntry(Entry, kw_only=True):
    """The curves and weights of the run with this id. A bare key stands for the document's own."""

    run: RunId
    curves: CurvesEntry = field(default_factory=CurvesEntry)
    values: list[RunLeafEntry] = []
    moments: list[RunMomentsEntry] = []
    split_history: Annotated[
        SplitHistoryEntry | Literal["same"] | None, Meta(description="Or the document's own.")
    ] = None


class PackedEntry(Entry, kw_only=True):
    """Data files by relative path. The data names one as 'packed:DIGEST/PATH'."""

    digest: Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]
    files: dict[str, bytes]


class GraphFile(SetupEntry, kw_only=True):
    """A Gradloom document: structure first, tensors last."""

    schema: str | UnsetType = field(name="$schema", default=UNSET)
    format: str
    version: int
    tensor_files: list[TensorFileEntry] = []
    lacks_weights: Annotated[
        bool | UnsetType, Meta(description="It was saved while its tensor file was missing.")
    ] = UNSET
    lesson: LessonEntry | None = None
    variations: list[DistributionEntry] = []
    runs: list[RunEntry] = []
    values: list[LeafEntry] = []
    gradients: list[LeafEntry] = []
    moments: list[MomentsEntry] = []
    split_history: SplitHistoryEntry | None = None
    curves: Annotated[
        CurvesEntry | RunId | None, Meta(description="Or the id of a run that has the same.")
    ] = None
    run_tensors: list[RunTensorsEntry] = []
    packed_data: PackedEntry | None = None
