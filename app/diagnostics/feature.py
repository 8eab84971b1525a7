"""The diagnostics feature: problems, the check-up, the gradient check, costs and the profile."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from gradloom.app.diagnostics.checkup_window import CheckUpWindow
from gradloom.app.diagnostics.gradient_check_window import GradientCheckWindow
from gradloom.app.diagnostics.problems import ProblemsPanel
from gradloom.app.diagnostics.profile_window import ProfileWindow
from gradloom.app.diagnostics.summary_window import SummaryWindow
from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import (
    Action,
    ActionHost,
    Contribution,
    Menu,
    Panel,
    Place,
)


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    workspace, training, profiler = session.workspace, session.training, session.profiler
    problems = ProblemsPanel(workspace, session.diagnosis)
    problems.title_changed.connect(problems.setWindowTitle)
    problems.fixed.connect(session.fix_applied)
    summary_window = SummaryWindow(parent, workspace, session.analyst)
    # Each of these three opens itself when its experiment starts.
    ProfileWindow(parent, profiler)
    GradientCheckWindow(parent, session.passes.gradient_check)
    checkup_window = CheckUpWindow(parent, workspace, training.checkup)

    yield Panel("Problems", problems, Place.BOTTOM_4, order=1)
    yield ActionHost(checkup_window, ("undo", "train"))
    yield Action(
        "summary",
        "Model Summary",
        summary_window.bring_up,
        (Menu("View", "4_explain"),),
        ("Ctrl+Shift+M",),
        help="Count the parameters, operations and memory of each node",
    )
    yield Action(
        "check_up",
        "Check-up",
        training.check_up,
        (
            Menu("Run", "2_inspect"),
            Menu("toolbar", "4_inspect"),
        ),
        ("Ctrl+K",),
        icon="stethoscope",
        help="Test whether the model can learn, and find a learning rate, on a copy of the weights",
        is_enabled=lambda: session.can_run and not training.checkup.is_waiting,
        caption="Check-up",
    )
    yield Action(
        "profile",
        "Profile",
        profiler.measure,
        (Menu("Run", "4_profile"),),
        ("Ctrl+Shift+T",),
        help="Measure the time and memory that each node takes in a training step",
        is_enabled=lambda: session.can_run and not profiler.is_waiting,
    )
