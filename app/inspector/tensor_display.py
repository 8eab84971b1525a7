"""One tensor as a table, a heat map, a histogram or a grid of feature maps."""

from functools import partial

from PySide6.QtWidgets import (
    QButtonGroup,
    QHBoxLayout,
    QSizePolicy,
    QStackedWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.inspector.tensor_image import MOST_MAPS, TensorImage
from gradloom.app.inspector.tensor_table import CellEdit, TensorTable
from gradloom.app.session.training.viewing import Form, Viewing
from gradloom.app.widgets.basics import Counter, named
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.plots.histogram import Histogram
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array

_BUTTONS = {
    Form.TABLE: ("table", "Table: every number."),
    Form.HEAT_MAP: ("gradient-horizontal", "Heat map: the whole tensor in colour."),
    Form.HISTOGRAM: ("chart-histogram", "Histogram: how the numbers are spread."),
    Form.FEATURE_MAPS: (
        "view-grid-outline",
        "Feature maps: a picture of each channel, for 3 or more axes.",
    ),
}


class TensorDisplay(QWidget):
    def __init__(self, viewing: Viewing, *, is_large: bool) -> None:
        super().__init__()
        self._viewing = viewing
        self._is_large = is_large
        self._array: Array | None = None
        self._on_edit: CellEdit | None = None
        self._table = named(TensorTable(), "tensor_table", "Elements")
        self._image = named(TensorImage(), "tensor_picture", "Heat map")
        self._histogram = named(Histogram(theme().series[0]), "tensor_histogram", "Histogram")
        self._pages = QStackedWidget()
        for page in (self._table, self._image, self._histogram):
            self._pages.addWidget(page)
        self._pages.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self._pages.setMinimumHeight(84)
        help_text = "The place on the first axis: a row of the batch, or a filter."
        self._sample = named(Counter(0), "tensor_sample", "Sample", help_text)
        self._sample.setParent(self)
        self._sample.setPrefix("sample ")
        self._sample.valueChanged.connect(self._pick_sample)
        self.bar = QHBoxLayout()
        """Its owner may add buttons at the end."""
        self.bar.setSpacing(2)
        self._buttons = {form: self._add_button(form) for form in Form}
        group = QButtonGroup(self)
        for button in self._buttons.values():
            group.addButton(button)
        if is_large:  # the inspector has no room for it
            self.bar.addWidget(self._sample)
        self.bar.addStretch()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        column.addLayout(self.bar)
        column.addWidget(self._pages, 1)
        viewing.form_changed.connect(self._draw)

    def show_array(self, array: Array | None, on_edit: CellEdit | None = None) -> None:
        """Show a tensor. With None, only the bar is left."""
        self._array, self._on_edit = array, on_edit
        self._draw()

    def _add_button(self, form: Form) -> QToolButton:
        icon_name, help_text = _BUTTONS[form]
        button = named(QToolButton(), f"as_{form.name.casefold()}", form.value, help_text)
        button.setCheckable(True)
        if self._is_large:
            button.setText(form.value)
        else:
            button.setIcon(icon(icon_name))
        button.clicked.connect(partial(self._choose, form))
        self.bar.addWidget(button)
        return button

    def _choose(self, form: Form, _is_checked: bool = False) -> None:
        self._viewing.set_form(form)

    def _pick_sample(self, sample: int) -> None:
        self._viewing.sample = sample
        self._viewing.form_changed.emit()

    def _draw(self) -> None:
        array, form = self._array, self._viewing.form
        self._pages.setVisible(array is not None)
        for button in self._buttons.values():
            button.setEnabled(array is not None)
        if array is None:
            self._sample.hide()
            return
        if form is Form.FEATURE_MAPS and array.ndim < 3:
            form = Form.HEAT_MAP
        self._buttons[Form.FEATURE_MAPS].setEnabled(array.ndim >= 3)
        self._buttons[form].setChecked(True)
        self._sample.setVisible(self._is_large and form is Form.FEATURE_MAPS)
        if form is Form.TABLE:
            self._table.show_array(array, self._on_edit)
        elif form is Form.HISTOGRAM:
            self._histogram.show_array(array)
        elif form is Form.HEAT_MAP:
            rows = len(array) if array.ndim > 1 else 1
            self._image.show_maps(array.reshape(1, rows, -1), keeps_proportions=False)
        else:
            self._image.show_maps(self._feature_maps(array), keeps_proportions=True)
        pages = {Form.TABLE: self._table, Form.HISTOGRAM: self._histogram}
        self._pages.setCurrentWidget(pages.get(form, self._image))

    def _feature_maps(self, array: Array) -> Array:
        if array.ndim > 3 and array.shape[1:-2] != (1,):
            sample = min(self._viewing.sample, len(array) - 1)
            self._sample.blockSignals(True)
            self._sample.setRange(0, len(array) - 1)
            self._sample.setValue(sample)
            self._sample.blockSignals(False)
            array = array[sample]
        else:  # with one channel, all the samples or filters fit at once
            self._sample.hide()
        return array.reshape(-1, *array.shape[-2:])[:MOST_MAPS]
