"""What the user is told when a run cannot start, or has ended."""

from dataclasses import replace

from gradloom.app.session.workspace import Workspace
from gradloom.core.data.painting import what_is_lacking
from gradloom.core.training.reports import RunResult
from gradloom.core.training.verdict import Verdict


def check_trainable(workspace: Workspace) -> bool:
    """Whether the graph can train. If not, the user is told why."""
    if lacking := what_is_lacking(workspace.document.data_source):
        workspace.notify("info", lacking)
    elif errors := workspace.analysis.errors:
        workspace.notify("error", f"Cannot train yet. {errors[0].message}")
        workspace.point_at(errors[0].nodes)
    elif not workspace.document.graph.main_losses():
        workspace.notify(
            "warning",
            "There is no loss to train by. Add one from the palette, such as CrossEntropy or "
            "MeanSquaredError, and wire the prediction and the target to it.",
        )
    else:
        return True
    return False


def ending_text(result: RunResult) -> str:
    """Which epoch a run with patience keeps, or else nothing."""
    if result.best_epoch is None or result.last_epoch is None:
        return ""
    ending = "Stopped early" if result.stopped_early else "Finished"
    return f"{ending} at epoch {result.last_epoch.epoch:,} · kept epoch {result.best_epoch.epoch:,}"


def so_far(verdict: Verdict) -> Verdict:
    """The verdict on a run that has epochs left."""
    return replace(verdict, message=f"{verdict.message} The run is paused, so that may change.")


def tell_fallen_back(workspace: Workspace, step: int) -> None:
    kept = f"those of step {step:,}" if step else "the starting ones"
    workspace.notify(
        "warning",
        f"Training had diverged, so the last good weights are kept: {kept}. "
        "Try a lower learning rate.",
    )


def tell_engine_died(workspace: Workspace) -> None:
    step = workspace.document.progress.step
    kept = f", with the weights of step {step:,}" if step else ""
    workspace.notify(
        "error",
        f"The engine process stopped unexpectedly. Your document is intact{kept}. "
        "Train starts a new engine.",
    )
