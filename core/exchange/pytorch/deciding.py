"""Writes the threshold as constants, with the functions that apply it."""

from gradloom.core.evaluation.decision import Decision
from gradloom.core.exchange.pytorch.spelling import comment

_FUNCTIONS = '''


def probabilities(prediction: Tensor) -> Tensor:
    """Turns the model's prediction into each class's probability, as (rows, 2)."""
    values = prediction.reshape(len(prediction), -1).double()
    return {}


def classify(prediction: Tensor) -> Tensor:
    """Turns the model's prediction into the index of each row's class, by the threshold."""
    is_positive = probabilities(prediction)[:, POSITIVE] >= THRESHOLD
    return torch.where(is_positive, POSITIVE, 1 - POSITIVE)'''


def deciding(decision: Decision) -> list[str]:
    if decision.width > 1:
        shares = "values" if decision.are_probabilities else "values.softmax(1)"
        shares += "[:, :2]" * (decision.width > 2)
    elif decision.are_probabilities:
        shares = "torch.cat([1 - values, values], 1)"
    else:
        shares = "torch.cat([-values, values], 1).sigmoid()"
    threshold = decision.threshold
    constants = (
        "\n\n# The positive class is predicted if its probability reaches the threshold.\n"
        f"POSITIVE = {decision.positive}  {comment(threshold.positive)}\n"
        f"THRESHOLD = {threshold.probability!r}"
    )
    return (constants + _FUNCTIONS.format(shares)).split("\n")
