"""Fixes that give a model another last activation, loss or width, all in one edit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, Reroute, Step
from gradloom.core.analysis.heads.head import (
    BCE,
    CE,
    LOGIT_BCE,
    MAE,
    MSE,
    Head,
    Port,
    Stage,
    is_bounded,
    tensor_at,
)
from gradloom.core.analysis.ranges.interval import are_probabilities
from gradloom.core.document.document import Document
from gradloom.core.edits.rewiring import change_type
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Dim, Shape, quotient, shapes_match

Chain = tuple[NewNode, ...]
Feeds = dict[tuple[int, str], tuple[Chain, list[Port]]]
"""Chains and the ports that they feed, by their source and their text: settings have no hash."""

SQUASHES = ("Softmax", "LogSoftmax", "Sigmoid")
_HIDDEN_ACTIVATIONS = (
    *("ReLU", "LeakyReLU", "ELU", "SELU", "GELU", "Swish", "HardSwish", "Mish", "Tanh"),
)
_BELOW = 110.0


class Recipe(NamedTuple):
    """A loss, and the activation to put before it. The targets settle the rest."""

    loss: str
    activation: str | None = None


@dataclass(frozen=True)
class SetLoss:
    """An edit that makes a loss one of another type, between two nodes."""

    loss: int
    type: str
    sources: tuple[int, int]

    def apply(self, document: Document) -> None:
        if document.graph.nodes[self.loss].type != self.type:
            change_type(document, self.loss, self.type)
        for port, source in enumerate(self.sources):
            document.graph.connect(source, self.loss, port)


@dataclass(frozen=True)
class AddOutput:
    """An edit that ends a new chain of nodes in an Output."""

    source: int
    through: Chain = ()

    def apply(self, document: Document) -> None:
        output = document.graph.add_node("Output").id
        document.graph.connect(self.source, output, 0)
        if (place := document.positions.get(self.source)) is not None:
            columns = len(self.through) + 1
            document.positions.put(output, (place[0] + 2 * _BELOW * columns, place[1] + _BELOW))
        if self.through:
            Reroute(self.source, ((output, 0),), self.through).apply(document)


@dataclass(frozen=True)
class InsertAfter:
    """An edit that puts new nodes between a node and all that reads it by then."""

    source: int
    through: Chain

    def apply(self, document: Document) -> None:
        edges = document.graph.owner_of(self.source).edges.out_of(self.source)
        ports = tuple((edge.target, edge.port) for edge in edges)
        Reroute(self.source, ports, self.through).apply(document)


def resizing(context: AnalysisContext, layer: Site, width: int) -> list[Step]:
    """The edits that give a layer this many outputs, be it hand-built; none if it is no layer."""
    node = layer.node
    if node.type == "Dense" or "filters" in node.settings:
        return [Configure(node.id, {"units" if node.type == "Dense" else "filters": width})]
    if node.type == "Mean" and (members := context.feeder(layer, 0).node).type == "EnsembleDense":
        return [Configure(members.id, {"units": width})]
    if node.type not in ("Add", "MatMul"):
        return []
    first, second = context.feeder(layer, 0), context.feeder(layer, 1)
    if node.type == "Add" and first.node.type == "Parameter":
        first, second = second, first
    earlier = resizing(context, first, width) if first.node.type == "MatMul" else []
    if second.node.type != "Parameter" or (node.type == "Add" and not earlier):
        return []
    shape = (*second.node.settings["shape"][:-1], width)
    return [*earlier * (node.type == "Add"), Configure(second.node.id, {"shape": shape})]


def class_axis(context: AnalysisContext, head: Head) -> int:
    """The axis of the prediction that holds the classes or units; -1 for the last."""
    predicted = tensor_at(context, head.prediction)
    if predicted is None or predicted.rank <= 2:
        return -1
    axis = context.lowered.settings_of(head.loss.node).get("axis")
    if axis is None:
        is_moved = any(stage.kind == "shape" for stage in head.stages)
        axis = 1 if "filters" in head.scores.node.settings and not is_moved else -1
    return -1 if axis in (-1, predicted.rank - 1) or abs(axis) >= predicted.rank else int(axis)


def width_of(context: AnalysisContext, head: Head) -> Dim:
    """How many values the prediction has for each row or place."""
    predicted = tensor_at(context, head.prediction)
    if predicted is None or predicted.rank < 2:
        return 1
    return predicted.shape[class_axis(context, head)]


def replace_head(context: AnalysisContext, head: Head, recipe: Recipe) -> Fix | None:
    """A fix that ends the model by a recipe. None if that does not suit it, or changes nothing.

    Whatever reads the prediction, such as an Output, goes on getting what it meant to get.
    """
    scores, predicted = tensor_at(context, head.scores), tensor_at(context, head.prediction)
    source = tensor_at(context, head.source)
    if scores is None or predicted is None or source is None or scores.rank < 2:
        return None
    return _Replacement(context, head, recipe, scores, predicted, source).fix()


class _Replacement:
    """Works out the steps of `replace_head`."""

    def __init__(
        self,
        context: AnalysisContext,
        head: Head,
        recipe: Recipe,
        scores: Value,
        predicted: Value,
        source: Value,
    ) -> None:
        self.context, self.head, self.recipe = context, head, recipe
        self.scores, self.predicted, self.source = scores, predicted, source
        self.axis, self.old_width = class_axis(context, head), width_of(context, head)
        self.width = self._wanted_width()
        self.is_resized = self.width != self.old_width
        self.is_regression = recipe.loss in (MSE, MAE)
        self.is_softmax = recipe.loss == CE or recipe.activation == "Softmax"
        # What ends in a hidden activation, with the wrong width, lacks its last layer.
        ends_hidden = [site.node.type in _HIDDEN_ACTIVATIONS for site in head.activations] == [True]
        is_wide = isinstance(self.old_width, int) and self.old_width > 2 * _size(self.width)
        self.lacks_layer = ends_hidden and is_wide and self.axis == -1
        self.removed = [] if self.lacks_layer else list(self._outdated_stages())

    def fix(self) -> Fix | None:
        head, graph = self.head, self.context.graph
        if (sizing := self._sizing()) is None or (conversion := self._conversion()) is None:
            return None
        steps, survivors = self._removals()
        prediction, last = head.prediction.node.id, self._nodes(self.recipe.activation)
        end = survivors[prediction]
        has_same_end = self._spelling(head.prediction) == (end, last)
        keeps_loss = head.form == self.recipe.loss and conversion == (head.target.node.id, ())
        if has_same_end and keeps_loss and not sizing:
            return None
        is_first = graph.losses()[0] == head.loss.node
        is_implicit = is_first and not graph.of_type("Output")
        if is_implicit and (answer := self._answer()) != last:
            is_there = self._spelling(head.prediction) == (end, answer)
            steps.append(AddOutput(prediction) if is_there else AddOutput(end, answer))
        if keeps_loss:
            training = graph.ancestors([head.loss.node.id])
            edges = graph.edges.out_of(prediction)
            ports = [(edge.target, edge.port) for edge in edges if edge.target in training]
        else:
            steps += self._new_loss(*conversion)
            ports = [(head.loss.node.id, 0)]
        if self.recipe.loss == CE and (head.form != CE or self.is_resized):
            axis = self.axis if self.predicted.rank > 2 else None
            steps.append(Configure(head.loss.node.id, {"axis": axis, "class_weights": None}))
        feeds = self._readers(survivors)
        if has_same_end:
            steps.append(Reroute(prediction, tuple(ports)))
        else:
            feeds.setdefault((end, repr(last)), (last, []))[1].extend(ports)
        steps += [Reroute(n, tuple(ends), nodes) for (n, _), (nodes, ends) in feeds.items()]
        return Fix(self._label(sizing, keeps_loss), (*steps, *sizing))

    def _new_loss(self, source: int, conversion: Chain) -> list[Step]:
        """Its old feeds stay for now, so that rerouting them clears away what only they needed."""
        head, loss = self.head, self.head.loss.node.id
        feed = self.context.feeder(head.loss, 0) if head.is_hand_built else head.prediction
        return [
            SetLoss(loss, self.recipe.loss, (feed.node.id, head.target.node.id)),
            Reroute(source, ((loss, 1),), conversion),
        ]

    def _wanted_width(self) -> Dim:
        targets = self.head.targets
        if targets is None or self._keeps_target():
            return self.old_width
        if self.recipe.loss != CE:
            return targets.width
        if not targets.are_class_numbers:
            return targets.classes
        first, step = self._class_spacing()
        known = self.context.stats.get(self.head.source.node.id)
        named = len(known.classes) if known and not first else 0
        return max(round((targets.high - first) / step) + 1, named)

    def _keeps_target(self) -> bool:
        """Whether the loss goes on comparing with just what it gets now."""
        head, target = self.head, tensor_at(self.context, self.head.target)
        problem = self.context.lowered.problems.get(head.loss.node.id)
        if target is None or (self.recipe.loss == CE) != (head.form == CE):
            return False
        if problem is not None and problem.code == "shape-mismatch":
            return False
        if head.targets is None:
            return True
        if head.form == CE:  # very many classes look like numbers
            return head.targets.kind == "numbers" and head.targets.are_whole
        is_binary = self.recipe.loss in (BCE, LOGIT_BCE) and head.targets.kind == "binary"
        is_mapped = is_binary and (head.targets.low, head.targets.high) != (0, 1)
        is_spread = target.shape[1:] not in ((), (1,)) and self.source.shape[1:] in ((), (1,))
        fits = shapes_match(target.shape, self.predicted.shape)
        return fits and target.dtype == self.predicted.dtype and (is_spread or not is_mapped)

    def _sizing(self) -> list[Step] | None:
        """The edits that make the scores free to take any value, and as many as are wanted."""
        head, are_free = self.head, not is_bounded(self.context, self.scores)
        if are_free and not self.is_resized:
            return []
        if not isinstance(self.width, int):
            return None
        layer = (NewNode("Dense", {"units": self.width}),)
        if self.lacks_layer:
            return [InsertAfter(head.prediction.node.id, layer)]
        has_places = self.scores.rank > 2
        is_reshaped = has_places and any(stage.kind == "shape" for stage in head.stages)
        own_axis = 1 if "filters" in head.scores.node.settings else -1
        steps = resizing(self.context, head.scores, self.width)
        if steps and are_free and not is_reshaped and self.axis == own_axis:
            return steps
        if self.axis != -1:
            return None
        if self.scores.shape[-1] == self.old_width and not (is_reshaped and self.is_resized):
            return [InsertAfter(head.scores.node.id, layer)]
        is_plain = not head.activations and self.predicted.rank > 1
        return [InsertAfter(head.prediction.node.id, layer)] if is_plain else None

    def _outdated_stages(self) -> Iterator[Site]:
        """The activations, what distorts their result, and shapes that a new width would break."""
        is_activated = False
        distorting = ("dropout",) if self.is_regression else ("dropout", "scaling")
        for stage in self.head.stages:
            is_activated = is_activated or stage.kind == "activation"
            is_broken = stage.kind == "shape" and self.is_resized and self.scores.rank == 2
            if is_broken or (is_activated and stage.kind in ("activation", *distorting)):
                yield stage.site

    def _removals(self) -> tuple[list[Step], dict[int, int]]:
        """The edits that route around stages, and the node that stands in for each afterwards."""
        survivor = previous = self.head.scores.node.id
        steps, survivors = list[Step](), {survivor: survivor}
        for stage in self.head.stages:
            if stage.site not in self.removed:
                if survivor != previous:
                    steps.append(Reroute(survivor, stage.entries))
                survivor = stage.site.node.id
            previous = stage.site.node.id
            survivors[previous] = survivor
        return steps, survivors

    def _spelling(self, site: Site) -> tuple[int, Chain] | None:
        """A stage as a node that stays and the activation after that, if it is no more.

        What the new head would only build again is then left as it is.
        """
        sites = [stage.site for stage in self.head.stages]
        upto = sites[: sites.index(site) + 1] if site in sites else []
        if not (removed := [earlier for earlier in upto if earlier in self.removed]):
            return site.node.id, ()
        if removed != [site] or site.node.type not in SQUASHES:
            return None
        if site.node.settings.get("axis", self.axis) not in (self.axis, self.predicted.rank - 1):
            return None
        return site.graph.parents(site.node.id)[0], self._nodes(site.node.type)

    def _nodes(self, activation: str | None) -> Chain:
        settings = {"axis": self.axis} if activation in ("Softmax", "LogSoftmax") else {}
        return () if activation is None else (NewNode(activation, settings),)

    def _probabilities(self) -> Chain:
        if self.is_regression:
            return self._nodes(self.recipe.activation)
        return self._nodes("Softmax" if self.is_softmax else "Sigmoid")

    def _answer(self, reader: str = "Output") -> Chain:
        """What turns the new scores into what the old prediction meant, for a type of node."""
        head, targets = self.head, self.head.targets
        kinds = [] if self.lacks_layer else [site.node.type for site in head.activations]
        if self.is_regression:
            return self._probabilities()
        if self.is_softmax and (kinds[-1:] == ["LogSoftmax"] or kinds[-2:] == ["Softmax", "Log"]):
            return self._nodes("LogSoftmax")
        if head.takes_scores:
            are_shares = are_probabilities(self.context.ranges.of[self.predicted])
            is_squashed = are_shares or any(kind in SQUASHES for kind in kinds)
            return self._probabilities() if is_squashed else ()
        is_number = head.form in (MSE, MAE) or kinds == ["Tanh"]
        if targets is None or not is_number or self.old_width != 1:
            return self._probabilities()
        if self.is_softmax:
            best = NewNode("ArgMax", {"axis": self.axis, "keepdims": self.predicted.rank > 1})
            # An Output of integers is read as class numbers, and one of floats as scores.
            is_whole = reader == "Output" and targets.are_whole
            cast = NewNode("Cast", {"dtype": self.predicted.dtype or "float32"})
            return (best, *[cast] * (not is_whole), *self._to_target_scale())
        return (*self._probabilities(), *self._to_target_scale())

    def _class_spacing(self) -> tuple[float, float]:
        """The first class's number, and the distance to the next."""
        targets = self.head.targets
        if targets is None or not targets.are_class_numbers:
            return 0.0, 1.0
        # Labels that name a score already go on naming that one.
        have_scores = targets.are_whole and 0 <= targets.low < targets.high < _size(self.old_width)
        return (0.0, 1.0) if have_scores and self.recipe.loss == CE else (targets.low, targets.step)

    def _to_target_scale(self) -> Chain:
        first, step = self._class_spacing()
        return _scalar("ScalarMul", step, 1) + _scalar("ScalarAdd", first, 0)

    def _readers(self, survivors: dict[int, int]) -> Feeds:
        """The new feed of all else that reads the stages."""
        head, graph = self.head, self.context.graph
        training = graph.ancestors([head.loss.node.id])
        feeds: Feeds = {}
        is_raw = True
        for stage in (Stage("wire", head.scores, ()), *head.stages):
            site, start = stage.site, survivors[stage.site.node.id]
            is_raw = is_raw and (stage.kind != "activation" or self.lacks_layer)
            is_answer = site == head.prediction or not (
                self.lacks_layer or (is_raw and head.activations)
            )
            for edge in graph.edges.out_of(site.node.id) if site.graph is graph else ():
                reader, ports = graph.nodes[edge.target], [(edge.target, edge.port)]
                nodes, present = (
                    self._answer(reader.type) if is_answer else (),
                    self._spelling(site),
                )
                if reader.type in SQUASHES and (is_raw or head.takes_scores):
                    nodes = ()
                    if self._outdates(reader.type):
                        ports = [(e.target, e.port) for e in graph.edges.out_of(reader.id)]
                        nodes, present = self._probabilities(), None
                elif reader.type == "ArgMax" and self.is_softmax:
                    nodes = ()
                if reader.id not in training and ports and present != (start, nodes):
                    feeds.setdefault((start, repr(nodes)), (nodes, []))[1].extend(ports)
        return feeds

    def _outdates(self, squash: str) -> bool:
        """Whether a Softmax or Sigmoid beside the loss no longer gives the answer."""
        if self.is_regression:
            return self.head.form not in (MSE, MAE)
        if squash == "Sigmoid":
            return self.is_softmax and self.head.form != CE
        return not self.is_softmax and (self.width == 1 or self.head.form == CE)

    def _new_shape(self) -> Shape:
        """That of the new prediction."""
        shape = list(self.predicted.shape)
        if self.is_resized and self.scores.rank == 2 and not self.lacks_layer:
            return self.scores.shape[0], self.width
        if len(shape) > 1:
            shape[self.axis] = self.width
        return tuple(shape)

    def _conversion(self) -> tuple[int, Chain] | None:
        """The node that the loss's target starts from, and the nodes that give it its form."""
        head, targets = self.head, self.head.targets
        if self._keeps_target():
            return head.target.node.id, ()
        if targets is None:
            return None
        wanted, shape, dtype = self._new_shape(), self.source.shape, self.source.dtype
        wanted_dtype, nodes = self.predicted.dtype or "float32", list[NewNode]()
        if self.recipe.loss == CE:
            if len(wanted) < 2 or targets.kind in ("tags", "shares", "numbers"):
                return None
            axis = self.axis % len(wanted)
            wanted, wanted_dtype = wanted[:axis] + wanted[axis + 1 :], "int64"
            if targets.kind in ("one-hot", "soft"):
                nodes.append(NewNode("ArgMax", {"axis": -1, "keepdims": False}))
                shape, dtype = shape[:-1], "int64"
        first, step = (0.0, 1.0) if self.is_regression else self._class_spacing()
        mapping = _scalar("ScalarSub", first, 0) + _scalar("ScalarDiv", step, 1)
        if step != 1 or (mapping and wanted_dtype != "int64"):  # integers cannot be divided
            working = self.predicted.dtype or "float32"
            nodes += [NewNode("Cast", {"dtype": working})] * (dtype != working)
            dtype = working
        nodes += [*mapping, *[NewNode("Round")] * bool(mapping and not targets.are_whole)]
        nodes += [NewNode("Cast", {"dtype": wanted_dtype})] * (dtype != wanted_dtype)
        if not shapes_match(shape, wanted):
            is_fixed = all(isinstance(length, int) for length in wanted[1:])
            if not is_fixed or not shape or quotient(shape[1:], wanted[1:]) != 1:
                return None
            nodes.append(NewNode("Reshape", {"shape": (-1, *wanted[1:])}))
        target = tensor_at(self.context, head.target)
        is_as_now = target is not None and (target.shape, target.dtype) == (wanted, wanted_dtype)
        if is_as_now and not mapping and head.form == self.recipe.loss == CE:
            return head.target.node.id, ()
        return head.source.node.id, tuple(nodes)

    def _label(self, sizing: list[Step], keeps_loss: bool) -> str:
        head, recipe, parts = self.head, self.recipe, []
        old = [] if self.lacks_layer else head.activations
        names = " and ".join(f"'{site.name}'" for site in old)
        is_same = [site.node.type for site in old] == [recipe.activation]
        if any(isinstance(step, InsertAfter) for step in sizing):
            parts.append(f"add a last Dense of {units_text(self.width)}")
        elif sizing:
            parts.append(f"give '{head.scores.name}' {units_text(self.width)}")
        if len(old) > 1 and old[-1].node.type == recipe.activation:
            parts.append("remove " + " and ".join(f"'{site.name}'" for site in old[:-1]))
        elif recipe.activation and not is_same:
            new = recipe.activation
            parts.append(f"replace {names} with a {new}" if old else f"insert a {new}")
        if not keeps_loss and head.loss.node.type != recipe.loss:
            raw = " on the raw scores" if old and not recipe.activation else ""
            is_raw = raw and not self.is_regression
            parts += [f"remove {names}"] if raw and not is_raw else []
            parts.append(f"use {recipe.loss}{raw if is_raw else ''}")
        elif old and not recipe.activation:
            is_kept = head.takes_scores and self._answer()
            verb = "give the loss the scores from before" if is_kept else "remove"
            parts.append(f"{verb} {names}")
        wanted = "class numbers from 0" if recipe.loss == CE else "the form that the loss takes"
        label = " and ".join(parts or [f"turn the targets into {wanted}"])
        return label[0].upper() + label[1:]


def _scalar(type_name: str, number: float, neutral: float) -> Chain:
    return () if number == neutral else (NewNode(type_name, {"scalar": number}),)


def _size(width: Dim) -> int:
    return width if isinstance(width, int) else 1


def units_text(width: Dim) -> str:
    return f"{width} unit{'s' * (width != 1)}"
