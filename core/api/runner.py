"""The frozen graph that `ComputeGraph.compile` returns."""

import warnings
from collections.abc import Mapping
from typing import Any

from gradloom.core.training.inference import Inference


class Runner:
    """Computes chosen nodes in inference mode. Later edits and training do not reach it."""

    def __init__(self, inference: Inference, output_count: int) -> None:
        self._inference = inference
        self._output_count = output_count

    def run(self, feeds: Mapping[str, object] | None = None) -> tuple[list[Any], list[Any]]:
        """The outputs and the traced values, from one run on arrays given by Input name.

        Only the Inputs that those nodes use are needed. A tuple node gives a tuple of arrays.
        Arrays on another scale than those of training give a warning.
        """
        given = self._inference.feeds({} if feeds is None else feeds)
        arrays = self._inference.run(given)
        for warning in self._inference.warnings(given):
            warnings.warn(warning, stacklevel=2)
        return arrays[: self._output_count], arrays[self._output_count :]
