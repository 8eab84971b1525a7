"""The workloads through Gradloom's public `fit`, with its planning and checks."""

from benchmarks.networks import EDITED
from benchmarks.workloads import LEARNING_RATE, Data, Workload
from gradloom.core import Adam, fit
from gradloom.core.training import data_facts
from gradloom.core.training.steps import plans


class Learner:
    def __init__(self, workload: Workload, weights: Data, device: str, compiler: None) -> None:
        self._workload, self._weights, self._device = workload, weights, device

    def start(self, data: Data) -> None:
        if not self._workload.is_repeated:  # or it would take over the last sample's planning
            plans._kept.clear()
            data_facts._last = None
        self._graph, self._data = self._workload.graph(), data
        for name, array in self._weights.items():
            self._graph.set_input(name, array)

    def edit(self, workload: Workload, weights: Data) -> None:
        self._graph.configure(EDITED, **workload.edited_settings)

    def train(self, epochs: int) -> list[float]:
        return fit(
            self._graph,
            self._data,
            optimizer=Adam(LEARNING_RATE),
            batch_size=self._workload.batch_size,
            epochs=epochs,
            device=self._device,
        ).losses
