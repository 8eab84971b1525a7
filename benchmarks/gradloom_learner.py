"""The workloads through Gradloom's public `fit`, with its planning and checks."""

from benchmarks.workloads import LEARNING_RATE, Data, Workload
from gradloom.core import Adam, fit


class Learner:
    def __init__(self, workload: Workload, weights: Data, device: str, compiler: None) -> None:
        """`weights` came from this same graph."""
        self._workload, self._device = workload, device

    def start(self, data: Data) -> None:
        self._graph, self._data = self._workload.graph(), data

    def edit(self, workload: Workload, weights: Data) -> None:
        workload.resize(self._graph)

    def train(self, epochs: int) -> list[float]:
        return fit(
            self._graph,
            self._data,
            optimizer=Adam(LEARNING_RATE),
            batch_size=self._workload.batch_size,
            epochs=epochs,
            device=self._device,
        ).losses
