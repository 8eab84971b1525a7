"""How tensors are being looked at. It outlasts the views, which are made anew for each node."""

from enum import Enum

from PySide6.QtCore import QObject, Signal


class Form(Enum):
    """A way to show a tensor."""

    TABLE = "Table"
    HEAT_MAP = "Heat map"
    HISTOGRAM = "Histogram"
    FEATURE_MAPS = "Feature maps"


class Viewing(QObject):
    """The form and the sample that all tensor views share."""

    form_changed = Signal()
    enlarge_requested = Signal(str, bool)
    """Which of the node's tensors, and whether its gradient."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.form = Form.TABLE
        self.sample = 0
        """Whose feature maps are shown."""

    def set_form(self, form: Form) -> None:
        self.form = form
        self.form_changed.emit()
