"""Each set-up that cannot run CUDA is named with its cure. The driver is a stand-in."""

import ctypes
import json

import numpy as np
import pytest

from gradloom.app.cli import main
from gradloom.core import ComputeGraph, DeviceError
from gradloom.core.engine import devices
from gradloom.core.engine.cuda import requirements

CUDA_13 = {"cuda-bindings": "13.0.1", "nvidia-nvvm": "13.0.88", "nvidia-cublas": "13.1.1"}
CUDA_12 = {"cuda-bindings": "12.9.4", "nvidia-cuda-nvcc-cu12": "12.9.86"}
NO_DRIVER = object()


def driver(capability=(8, 6), version=13000, status=0, cards=1):
    """A library that exports the functions that are asked of the driver."""

    def giving(answer):
        def function(place, *arguments):
            place.contents.value = answer(*arguments)
            return 0

        return function

    class Library(dict):
        def __getattr__(self, name):
            if name not in self:
                raise AttributeError(name)
            return self[name]

    return Library(
        cuInit=lambda flags: status,
        cuDriverGetVersion=giving(lambda: version),
        cuDeviceGetCount=giving(lambda: cards),
        cuDeviceGet=giving(lambda ordinal: ordinal),
        cuDeviceGetName=lambda name, size, device: ctypes.memmove(name, b"Card", 4) and 0,
        cuDeviceGetAttribute=giving(lambda attribute, device: capability[attribute - 75]),
    )


@pytest.fixture
def machine(monkeypatch):
    def forget():
        devices.gpu_status.cache_clear()
        devices._gpu_is_sound.cache_clear()

    def set_up(library, packages):
        def load():
            if library is NO_DRIVER:
                raise OSError("libcuda.so.1: cannot open shared object file")
            return library

        monkeypatch.setattr(requirements, "_load_driver", load)
        monkeypatch.setattr(requirements, "_version", packages.get)
        monkeypatch.setattr(requirements, "has_extra", lambda: bool(packages))
        monkeypatch.setattr(devices, "_numba_fault", lambda: None)
        monkeypatch.setattr(devices, "is_worth_a_gpu", lambda work, runs: True)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        forget()

    yield set_up
    forget()


def printed(capsys, *arguments):
    with pytest.raises(SystemExit):
        main(["devices", *arguments])
    return capsys.readouterr().out


def forward(device):
    g = ComputeGraph(device=device)
    g.add_output(g.add_input(np.ones(2)))
    g.forward()


@pytest.mark.parametrize(
    ("library", "packages", "problem", "cause", "cure"),
    [
        (driver((6, 1)), CUDA_13, "card-too-old", "6.1", ".[cuda12]"),
        (driver((7, 0), 12040), CUDA_13, "card-too-old", "7.0", "uninstall nvidia-nvvm"),
        (driver((3, 5), 11040), CUDA_12, "card-unsupported", "needs 5.0", "newer card"),
        (driver((3, 5), 11040), {}, "card-unsupported", "3.5", "newer card"),
        (driver(version=12040), CUDA_13, "driver-too-old", "12.4", "580 or later, or change to"),
        (driver(version=11080), CUDA_12, "driver-too-old", "11.8", "525"),
        (driver(status=803), CUDA_13, "driver-mismatch", "different versions", "Restart"),
        (driver(status=804), CUDA_13, "driver-mismatch", "804", "cuda-compat"),
        (driver(status=34), CUDA_13, "driver-mismatch", "stub", "LD_LIBRARY_PATH"),
        (driver(status=999), CUDA_13, "driver-fault", "999", "nvidia-smi"),
        (driver(status=100), CUDA_13, "no-card", "finds no GPU", "nvidia-smi"),
        (driver(cards=0), CUDA_13, "no-card", "finds no GPU", "nvidia-smi"),
        (NO_DRIVER, CUDA_12, "no-driver", "no NVIDIA driver", ""),
        (driver((6, 1)), CUDA_13 | CUDA_12, "both-extras", "both", "uninstall nvidia-nvvm"),
        (driver(), CUDA_13 | CUDA_12, "both-extras", "both", ".[cuda]"),
        (driver(), {}, "no-extra", "cuda extra", ".[cuda]"),
        (driver((7, 0)), {}, "no-extra", "cuda12 extra", ".[cuda12]"),
    ],
)
def test_a_problem_is_named_with_its_cure(
    library, packages, problem, cause, cure, machine, capsys, caplog
):
    machine(library, packages)
    _, gpu = json.loads(printed(capsys, "--json"))["devices"]
    assert (gpu["available"], gpu["problem"]) == (False, problem)
    assert cause in gpu["detail"]
    assert cure in gpu["cure"]
    said = " ".join(printed(capsys).split())
    assert " ".join(f"not available: {gpu['detail']} {gpu['cure']}".split()) in said

    with pytest.raises(DeviceError) as raised:
        forward("cuda")
    assert str(raised.value) == f"Cannot run on cuda: {gpu['detail']}. {gpu['cure']}"
    forward("auto")
    is_wasted = bool(packages) and problem not in ("no-driver", "no-card")
    assert (gpu["detail"] in caplog.text) == is_wasted


@pytest.mark.parametrize(
    ("library", "packages", "detail"),
    [
        (driver((7, 5)), CUDA_13, "Card, compute capability 7.5, with CUDA 13"),
        (driver((5, 0), 12000), CUDA_12, "Card, compute capability 5.0, with CUDA 12"),
        (driver((9, 0)), CUDA_12, "Card, compute capability 9.0, with CUDA 12"),
        (driver((9, 0)), CUDA_12 | CUDA_13, "Card, compute capability 9.0, with CUDA 13"),
    ],
)
def test_a_suitable_set_up_is_available(library, packages, detail, machine):
    machine(library, packages)
    assert devices.gpu_status() == devices.DeviceStatus("cuda", True, detail)


def test_hidden_cards_and_a_broken_install_are_named(machine, monkeypatch):
    machine(driver(status=100), CUDA_13)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES is ''" in devices.gpu_status().cure
    machine(driver(), CUDA_13)
    monkeypatch.setattr(devices, "_numba_fault", lambda: "No module named 'cuda'")
    assert devices.gpu_status().problem == "broken-extra"
