"""The starter for images."""

from gradloom.core.data.starter.chain import Chain

_SMALLEST_POOLED_SIDE = 8
_FILTERS = (16, 32, 64, 64, 64, 64)


def add_convolutions(chain: Chain, shape: tuple[int, ...], rows: int) -> None:
    sides = shape[1:]
    for number, filters in enumerate(_FILTERS, 1):
        chain.add("Conv2D", f"conv{number}", filters=filters, kernel=3, padding=1)
        chain.add("ReLU", f"conv{number}_relu")
        if min(sides) < 4:
            break
        chain.add("MaxPool2D", f"pool{number}", kernel=2)
        sides = tuple(side // 2 for side in sides)
        if max(sides) <= _SMALLEST_POOLED_SIDE:
            break
    chain.add("Flatten", "flatten")
    chain.add("Dropout", "dropout", rate=0.25)
