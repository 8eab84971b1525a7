"""What an export says when it cannot hold the threshold."""

from gradloom.core.document.threshold import Threshold

UNREADABLE = "The threshold is left out, as the output is not one set of class scores a row."


def left_out(threshold: Threshold | None, reason: str) -> list[str]:
    return [f"{reason} Apply it yourself: {threshold}."] if threshold else []
