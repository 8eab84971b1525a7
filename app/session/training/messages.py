"""What the user is told when a run cannot start, or has ended."""

from gradloom.app.session.workspace import Workspace
from gradloom.core.training.reports import RunResult


def check_trainable(workspace: Workspace) -> bool:
    """Whether the graph can train. If not, the user is told why."""
    if errors := workspace.analysis.errors:
        workspace.notify("error", f"Cannot train yet. {errors[0].message}")
        workspace.point_at(errors[0].nodes)
    elif not workspace.document.graph.losses():
        workspace.notify(
            "warning",
            "There is no loss to train by. Add one from the palette, such as CrossEntropy or "
            "MeanSquaredError, and wire the prediction and the target to it.",
        )
    else:
        return True
    return False


def tell_outcome(workspace: Workspace, result: RunResult) -> str:
    """Say which epoch a run with patience keeps. Returns the same in short, or else nothing."""
    if result.best_epoch is None or result.last_epoch is None:
        return ""
    epoch, kept_epoch = result.last_epoch.epoch, result.best_epoch.epoch
    ending = f"{'Stopped early' if result.stopped_early else 'Finished'} at epoch {epoch:,}"
    workspace.notify(
        "info", f"{ending}. The weights of epoch {kept_epoch:,} had the best loss and are kept."
    )
    return f"{ending} · kept epoch {kept_epoch:,}"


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
