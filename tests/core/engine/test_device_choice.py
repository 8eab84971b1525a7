"""What `auto` chooses. A CPU engine with a limit on its memory stands in for the card."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gradloom.core import Adam, ComputeGraph, RunError, fit, predict
from gradloom.core.base.limits import GpuMemoryError
from gradloom.core.engine import devices
from gradloom.core.engine.base import Engine
from gradloom.core.engine.cpu.engine import CpuEngine
from gradloom.core.evaluation.predictor import output_inference
from gradloom.core.training.steps import stepper
from gradloom.core.training.trainer import NonFiniteError

_random = np.random.default_rng(0)
DATA = {"x": _random.normal(size=(80, 40)), "y": _random.integers(0, 3, 80)}
_SMALL_TABLE = 512


@pytest.fixture
def card(monkeypatch):
    """It notes each allocation but those of small tables, and refuses any beyond `room`."""
    card = SimpleNamespace(room=np.inf, taken=[], free=1 << 30)

    class Small(CpuEngine):
        device = "cuda"
        share, allocate_arena = Engine.share, Engine.allocate_arena

        def free_memory(self):
            return card.free

        def allocate(self, nbytes):
            if nbytes > _SMALL_TABLE:
                if len(card.taken) >= card.room:
                    raise GpuMemoryError("There is too little free GPU memory.")
                card.taken.append(nbytes)
            return super().allocate(nbytes)

    monkeypatch.setattr(devices, "cuda_engine", Small)
    monkeypatch.setattr(devices, "gpu_status", lambda: devices.DeviceStatus("cuda", True, ""))
    monkeypatch.setattr(devices, "_first_use_fault", lambda: None)
    monkeypatch.setattr(devices, "_gpu_is_sound", lambda: True)
    monkeypatch.setattr(devices, "_release_gpu_memory", lambda: None)
    monkeypatch.setattr(devices.requirements, "has_extra", lambda: True)
    monkeypatch.setattr(devices, "_MIN_GPU_WORK", 0)
    monkeypatch.setattr(devices, "_MIN_GPU_JOB", 0)
    return card


def network(activation="Tanh"):
    g = ComputeGraph()
    x, y = g.add_input(("batch", 40), name="x"), g.add_input(("batch",), name="y", dtype="int64")
    scores = g.add_node("Dense", g.add_node(activation, g.add_node("Dense", x, units=8)), units=3)
    g.add_output(scores)
    g.add_node("CrossEntropy", scores, y)
    return g


def train(device="auto", epochs=2, activation="Tanh"):
    settings = {"optimizer": Adam(0.05), "batch_size": 16, "validation": 0.2}
    return fit(network(activation), DATA, epochs=epochs, device=device, **settings)


def test_training_moves_to_the_cpu_whichever_allocation_fails(card, monkeypatch, caplog):
    monkeypatch.setattr(stepper, "_FIRST_GAP", 0)
    monkeypatch.setattr(stepper.Stepper, "_seconds_to_replay", np.inf)  # so it makes checkpoints
    expected = train("cpu").losses
    assert train().device == "cuda"
    for room in range(len(card.taken)):
        card.room = room
        card.taken.clear()
        caplog.clear()
        run = train()
        assert (run.device, run.losses) == ("cpu", expected)
        assert "GPU memory" in caplog.text
    card.taken.clear()
    with pytest.raises(RunError, match="GPU memory"):
        train("cuda")


def test_auto_leaves_the_card_some_room(card):
    card.free = 1 << 20
    assert (train().device, train("cuda").device) == ("cpu", "cuda")


def test_a_nan_is_traced_even_if_the_card_is_full_by_then(card, monkeypatch):
    def message():
        with pytest.raises(NonFiniteError) as raised:
            train(activation="Log")
        return str(raised.value)

    expected, diagnose = message(), stepper.Stepper.diagnose

    def on_a_full_card(self, *arguments):
        def refuse(program):
            raise GpuMemoryError("There is too little free GPU memory.")

        self._engine.load = refuse
        return diagnose(self, *arguments)

    monkeypatch.setattr(stepper.Stepper, "diagnose", on_a_full_card)
    assert message() == expected


def test_predictions_and_passes_move_to_the_cpu(card, caplog):
    card.room = 0
    predict(network(), {"x": DATA["x"]})
    g = ComputeGraph()
    g.add_output(g.add_node("Tanh", g.add_input(np.zeros(1000))))
    g.forward()
    assert not g.get_output().any()
    assert caplog.text.count("GPU memory") == 2


def test_only_a_long_job_takes_the_gpu(card, monkeypatch):
    monkeypatch.setattr(devices, "_MIN_GPU_JOB", 500_000)
    assert [train(epochs=n).device for n in (1, 20, 1)] == ["cpu", "cuda", "cpu"]
    inference = output_inference(network()._document, "auto")
    feeds = inference.feeds({"x": DATA["x"]})
    for batches, is_on_gpu in (1, False), (1000, True), (1, False):
        inference.run(feeds, batches)
        (routine,) = inference._routines.values()
        assert (routine.executable.engine.device == "cuda") == is_on_gpu


ONE_PREDICTION = """
import sys
import numpy as np
from gradloom.core import ComputeGraph
from gradloom.core.engine.cuda import requirements

requirements.has_extra = lambda: True
requirements.usable_card = lambda: sys.exit("It asked the driver.")
g = ComputeGraph()
g.add_output(g.add_node("Dense", g.add_input(("batch", 512), name="x"), units=512))
g.compile(g.get_output_node()).run({"x": np.ones((100, 512), np.float32)})
assert not {"gradloom.cuda_kernels.runtime", "cuda.bindings"} & sys.modules.keys()
"""


def test_one_prediction_never_starts_cuda():
    subprocess.run([sys.executable, "-c", ONE_PREDICTION], check=True)
