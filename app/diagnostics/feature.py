"""The diagnostics feature: problems, the verdict, the doctor, the gradient check and costs."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from gradloom.app.diagnostics.doctor.window import DoctorWindow
from gradloom.app.diagnostics.gradient_check_window import GradientCheckWindow
from gradloom.app.diagnostics.problems import ProblemsPanel
from gradloom.app.diagnostics.profile_window import ProfileWindow
from gradloom.app.diagnostics.summary_window import SummaryWindow
from gradloom.app.diagnostics.verdicts import VerdictBar
from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import (
    Action,
    ActionHost,
    Contribution,
    Embedded,
    Menu,
    Panel,
    Place,
    Slot,
)


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    workspace, doctor, profiler = session.workspace, session.doctor, session.profiler
    problems = ProblemsPanel(session)
    problems.title_changed.connect(problems.setWindowTitle)
    summary_window = SummaryWindow(parent, workspace, session.analyst)
    # Each of these three opens itself when its experiment starts.
    ProfileWindow(parent, profiler)
    GradientCheckWindow(parent, session.passes.gradient_check)
    doctor_window = DoctorWindow(parent, doctor, session.example)
    doctor_window.cure.help_clicked.connect(workspace.help_requested)

    yield Panel("Problems", problems, Place.LOWER_RIGHT, order=1)
    yield Embedded(
        VerdictBar(workspace, doctor, session.threshold_requested.emit), Slot.BELOW_CANVAS
    )
    yield ActionHost(doctor_window, ("undo", "redo", "train"))
    yield Action(
        "summary",
        "Model Summary",
        summary_window.bring_up,
        (Menu("View", "4_explain"),),
        ("Ctrl+Shift+M",),
        help="Count the parameters, operations and memory of each node",
    )
    yield Action(
        "doctor",
        "Ask the Doctor",
        doctor.consult,
        (
            Menu("Run", "2_inspect"),
            Menu("toolbar", "4_inspect"),
        ),
        ("Ctrl+K",),
        icon="stethoscope",
        help="Try cures on copies of the model, and offer the fewest edits that make it learn",
        is_enabled=lambda: bool(workspace.document.graph.nodes),
        caption="Doctor",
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
