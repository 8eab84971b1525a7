"""The values and gradients of one node, with the means to set those that it stores."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from PySide6.QtWidgets import (
    QButtonGroup,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.inspector.tensor_display import TensorDisplay
from gradloom.app.inspector.tensor_feed import TensorFeed
from gradloom.app.session.passes import PassController
from gradloom.app.session.training.walk import Walk, WalkStop
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import range_text, shape_text
from gradloom.app.widgets.basics import Dropdown, label, named, placeholder
from gradloom.app.widgets.figures import Figure, FigureMenu
from gradloom.app.widgets.icons import icon
from gradloom.app.workers.example_passes import MOST_ELEMENTS, ShownTensor, TensorRequest, unshown
from gradloom.core.base.dtypes import Array, convert
from gradloom.core.base.errors import DataError, GradloomError
from gradloom.core.document import leaves
from gradloom.core.evaluation.own.columns import as_bytes, picture_shape
from gradloom.core.lowering.lowered import Leaf

_HEIGHT_ON_A_WALK = 280
_OUTPUT = "output"
_NOT_REACHED = "The walk has not come this far. Press Next."
_UNFIT = "This node has no value until it, and all before it, are wired and fit."
_IN_LOOP = "In a While, this changes with each iteration. The While shows the last state."


class TensorView(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        passes: PassController,
        feed: TensorFeed,
        node_id: int,
        *,
        is_large: bool = False,
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._passes = passes
        self._feed = feed
        self._node_id = node_id
        self._path = workspace.scope.path_to(node_id)
        self._picked: str | None = None
        self._walk: Walk | None = None
        self._part = named(Dropdown(), "tensor_part", "Tensor", "Which of the node's tensors.")
        self._part.setSizeAdjustPolicy(Dropdown.SizeAdjustPolicy.AdjustToContents)
        self._part.textActivated.connect(self._pick)
        self._value = named(QToolButton(), "show_value", "Value")
        self._gradient = named(QToolButton(), "show_gradient", "Gradient")
        self._summary = named(
            label(role="muted", wrap=True), "tensor_summary", "Shape, type and range"
        )
        self._hint = named(placeholder(""), "tensor_hint", "Hint")
        self._display = TensorDisplay(passes.viewing, is_large=is_large)
        self._check = self._add_check_button()
        self._display.setObjectName("large_tensor" if is_large else "tensor")
        self._display.bar.addWidget(FigureMenu(workspace, self._display, self._figure).button())
        if not is_large:
            self._add_enlarge_button()
        self._number = named(QLineEdit("0"), "fill_value", "The number to fill with")
        self._tools = self._make_tools()
        column = self._column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        column.addLayout(self._make_switches())
        column.addWidget(self._summary)
        column.addWidget(self._display, 1)
        column.addWidget(self._hint, 1)
        column.addWidget(self._tools)
        feed.updated.connect(self.refresh)
        self.refresh()

    def turn_to(self, part: str, wants_gradient: bool) -> None:
        (self._gradient if wants_gradient else self._value).setChecked(True)
        self._pick(part)

    def refresh(self) -> None:
        if self._node_id not in self._workspace.graph.nodes:
            return
        self._follow_walk()
        self._list_parts()
        self._check.setVisible(self._weight() is not None)
        leaf, wants_value = self._leaf(), self._value.isChecked()
        request = self._request()
        try:
            known = self._known_value(leaf) if wants_value else self._known_gradient(leaf)
        except GradloomError as error:
            known = str(error)
        self._feed.watch(request if known is None else None)
        if known is None:
            shown = self._feed.shown(request) or self._while_waiting(request)
        else:
            shown = ShownTensor(request, known, picture=self._stored_picture(known))
        found = shown.found
        if not isinstance(found, str) and not 0 < found.size <= MOST_ELEMENTS:
            found = unshown(found.size)
        is_editable = wants_value and leaf is not None and not self._is_fed()
        self._tools.setVisible(is_editable)
        self._column.setStretchFactor(self._display, not isinstance(found, str))
        self._hint.setVisible(isinstance(found, str))
        self._summary.setVisible(not isinstance(found, str))
        if isinstance(found, str):
            self._hint.setText(found)
            self._display.show_array(None)
        else:
            summary = f"{shape_text(found.shape)} · {found.dtype} · {range_text(found)}"
            self._summary.setText(summary + " · with training's noise" * shown.is_random)
            on_edit = partial(self._set_cell, found) if is_editable else None
            self._display.show_array(found, on_edit, shown.names, shown.picture)

    def _figure(self) -> Figure | None:
        if (view := self._display.figure_view()) is None:
            return None
        name = self._workspace.document.graph.name_of(self._path)
        kind = "value" if self._value.isChecked() else "gradient"
        title = " · ".join(filter(None, (name, self._part.currentText(), kind)))
        return Figure(title, view, caption=self._summary.text())

    def _add_check_button(self) -> QToolButton:
        help_text = "Check the gradient of this node's weights against finite differences."
        button = named(QToolButton(), "check_gradient", "Check the gradient", help_text)
        button.setText("Check gradient")
        button.clicked.connect(self._check_gradient)
        self._display.bar.addWidget(button)
        return button

    def _add_enlarge_button(self) -> None:
        button = named(QToolButton(), "enlarge_tensor", "Enlarge", "Open in a large window.")
        button.setIcon(icon("open-in-new"))
        button.clicked.connect(self._enlarge)
        self._display.bar.addWidget(button)

    def _enlarge(self) -> None:
        wants_gradient = self._gradient.isChecked()
        self._passes.viewing.enlarge_requested.emit(self._part.currentText(), wants_gradient)

    def _check_gradient(self) -> None:
        if (weight := self._weight()) is not None:
            self._passes.check_gradient(weight)

    def _weight(self) -> Leaf | None:
        """The shown tensor if it is trained, or else the first of the node's that is."""
        stored = [self._leaf(), *self._workspace.analysis.leaves_at(self._path)]
        return next((leaf for leaf in stored if leaf and leaf.trainable), None)

    def _follow_walk(self) -> None:
        """Show values on the debugger's way forward, and gradients on the way back."""
        walk, before, self._walk = self._passes.walk, self._walk, self._passes.walk
        if walk is not None and walk is not before:
            (self._gradient if walk.stop.is_backward else self._value).setChecked(True)
        self.setMinimumHeight(0 if walk is None else _HEIGHT_ON_A_WALK)

    def _make_switches(self) -> QHBoxLayout:
        row = QHBoxLayout()
        row.setSpacing(2)
        group = QButtonGroup(self)
        for button in (self._value, self._gradient):
            button.setText(button.accessibleName())
            button.setCheckable(True)
            group.addButton(button)
            row.addWidget(button)
        self._value.setChecked(True)
        group.buttonClicked.connect(self.refresh)
        row.addStretch()
        row.addWidget(self._part)
        return row

    def _make_tools(self) -> QWidget:
        fill = named(QPushButton("Fill"), "fill", "Fill", "Set every element to this number.")
        randomize = named(
            QPushButton("Randomize"), "randomize", "Randomize", "Draw each element from (0, 1]."
        )
        fill.clicked.connect(self._fill)
        self._number.returnPressed.connect(self._fill)
        randomize.clicked.connect(self._randomize)
        tools = QWidget()
        row = QHBoxLayout(tools)
        row.setContentsMargins(0, 0, 0, 0)
        for widget in (self._number, fill, randomize):
            row.addWidget(widget)
        return tools

    def _pick(self, part: str) -> None:
        self._picked = part
        self.refresh()

    def _list_parts(self) -> None:
        """List the node's tensors.

        Until the user picks, show the output if the graph has an example to run on, else the
        weights.
        """
        stored = [leaf.key.part for leaf in self._workspace.analysis.leaves_at(self._path)]
        outputs = self._outputs()
        parts = [*outputs, *filter(None, stored)]
        if parts != [self._part.itemText(index) for index in range(self._part.count())]:
            self._part.clear()
            self._part.addItems(parts)
        has_example = self._workspace.data is not None or self._passes.report is not None
        has_example = has_example or bool(leaves.input_values(self._workspace.document))
        default = parts[0] if has_example or parts == outputs else parts[len(outputs)]
        self._part.setCurrentText(
            self._picked if self._picked and self._picked in parts else default
        )
        self._part.setVisible(len(parts) > 1)

    def _outputs(self) -> list[str]:
        return _element_names(_OUTPUT, self._workspace.analysis.type_at(self._path)) or [_OUTPUT]

    def _request(self) -> TensorRequest:
        """What is to be shown. A tuple's elements come first among the parts."""
        is_output = self._part.currentText() in self._outputs()
        element = self._part.currentIndex() if is_output else None
        training = not self._workspace.inference
        return TensorRequest(
            self._path, element, self._leaf(), self._gradient.isChecked(), training
        )

    def _is_in_loop(self) -> bool:
        return any(caller.type == "While" for caller in self._workspace.scope.callers)

    def _leaf(self) -> Leaf | None:
        """The shown tensor, if the node stores it. A leaf node's output is what it stores."""
        stored = self._workspace.analysis.leaves_at(self._path)
        return next(
            (x for x in stored if (x.key.part or _OUTPUT) == self._part.currentText()), None
        )

    def _is_fed(self) -> bool:
        data = self._workspace.data
        return data is not None and self._node_id in data.types(self._workspace.document.graph)

    def _known_value(self, leaf: Leaf | None) -> Array | str | None:
        """The array, or a hint in its place. None if only the engine can tell."""
        if leaf is not None and not self._is_fed():
            if leaf.type.is_concrete and leaf.type.size > MOST_ELEMENTS:
                return unshown(leaf.type.size)
            if leaf.initializer is not None and self._feed.is_live:
                return None
            try:
                value = leaves.leaf_value(self._workspace.document, leaf)
            except GradloomError as error:
                return str(error)
            return "No value yet. Fill or randomize it, or choose data." if value is None else value
        if self._workspace.analysis.type_at(self._path) is None:
            return _UNFIT
        if self._is_in_loop():
            return _IN_LOOP
        return _NOT_REACHED if self._is_ahead(backward=False) else None

    def _known_gradient(self, leaf: Leaf | None) -> str | None:
        if leaf is None and self._workspace.analysis.type_at(self._path) is None:
            return _UNFIT
        if leaf is None and self._is_in_loop():
            return _IN_LOOP
        return _NOT_REACHED if self._is_ahead(backward=True) else None

    def _while_waiting(self, request: TensorRequest) -> ShownTensor:
        """A weight as the document has it, which a run has only just left behind."""
        leaf = request.leaf
        if leaf is not None and leaf.initializer is not None and not request.wants_gradient:
            with suppress(GradloomError):
                return ShownTensor(request, leaves.required_value(self._workspace.document, leaf))
        return ShownTensor(request, "Computing…" if self._feed.is_late else "")

    def _stored_picture(self, value: Array | str) -> Array | None:
        """The first picture that an Input stores, from its darkest value to its lightest."""
        is_input = self._workspace.graph.nodes[self._node_id].type == "Input"
        if isinstance(value, str) or not is_input or value.ndim != 4 or not value.size:
            return None
        if picture_shape(value.shape[1:]) is None or not np.isfinite(value[0].astype(float)).all():
            return None
        first = value[0].astype(np.float64)
        return as_bytes((first - first.min()) / (np.ptp(first) or 1))

    def _is_ahead(self, *, backward: bool) -> bool:
        return self._walk is not None and self._walk.is_ahead(WalkStop(self._path, backward))

    def _edit(self, title: str, change: Callable[[Leaf], object]) -> None:
        if (leaf := self._leaf()) is not None:
            self._workspace.edit(title, lambda: change(leaf))

    def _fill(self) -> None:
        document, text = self._workspace.document, self._number.text()
        self._edit("Fill", lambda leaf: leaves.fill_leaf(document, leaf, _number(text)))

    def _randomize(self) -> None:
        document, seed = self._workspace.document, secrets.randbits(32)
        self._edit("Randomize", lambda leaf: leaves.randomize_leaf(document, leaf, seed))

    def _set_cell(self, array: Array, index: int, text: str) -> None:
        def change(leaf: Leaf) -> None:
            edited = np.array(array)
            edited.flat[index] = convert(_number(text), array.dtype.name, f"'{leaf.name}'")
            leaves.set_leaf(self._workspace.document, leaf, edited)

        self._edit("Set Value", change)


def _element_names(name: str, result: object) -> list[str]:
    """A name like 'output[1][0]' for each tensor in a tuple."""
    if not isinstance(result, tuple):
        return [name]
    return [
        n for index, item in enumerate(result) for n in _element_names(f"{name}[{index}]", item)
    ]


def _number(text: str) -> float:
    """Parse a number. Whole numbers stay exact, for the sake of int64."""
    text = {"true": "1", "false": "0"}.get(text.strip().casefold(), text)
    try:
        number = float(text)
        return int(text) if text.strip().lstrip("-").isdecimal() and abs(number) < 2**63 else number
    except ValueError:
        raise DataError(f"'{text:.40}' is not a number.") from None
