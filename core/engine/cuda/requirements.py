"""Holds the card, the driver and the installed packages against what CUDA needs.

It asks the driver itself, so it needs no extra, imports no numba and makes no context. numba-cuda
would report most of these problems late, or as another.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from importlib import metadata
from importlib.util import find_spec
from typing import NamedTuple

from gradloom.core.base.extras import install_advice, pip_command


class Toolkit(NamedTuple):
    major: int
    extra: str
    oldest_capability: tuple[int, int]
    oldest_driver: int


CUDA_13, CUDA_12 = Toolkit(13, "cuda", (7, 5), 580), Toolkit(12, "cuda12", (5, 0), 525)

# numba-cuda loads these wherever they are installed, in preference to those of CUDA 12.
_CUDA_13_COMPILERS = ("nvidia-nvvm", "nvidia-cuda-nvrtc", "nvidia-nvjitlink")
_CUDA_13_PACKAGES = (
    *_CUDA_13_COMPILERS,
    "nvidia-cublas",
    "nvidia-cuda-cccl",
    "nvidia-cuda-runtime",
)


class Problem(NamedTuple):
    """Why the GPU cannot be used. The cause is a clause, and the cure is whole sentences."""

    code: str
    cause: str
    cure: str


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    driver: tuple[int, int]
    """The latest version of CUDA that its driver knows."""

    def __str__(self) -> str:
        return f"{self.name}, compute capability {_dotted(self.capability)}"


class _DriverError(Exception):
    """A status that a call to the driver returned."""


_NO_DEVICE = 100
_CAPABILITY_ATTRIBUTES = 75, 76
_FAULTS = {
    2: Problem(
        "driver-fault",
        "the NVIDIA driver has too little memory to start",
        "Close other programs, and lift any limit set by 'ulimit -v'.",
    ),
    34: Problem(
        "driver-mismatch",
        "a toolkit's stub library was loaded in place of the NVIDIA driver",
        "Take the 'stubs' folder out of LD_LIBRARY_PATH, and check that a driver is installed.",
    ),
    46: Problem(
        "driver-fault",
        "the GPU is reserved for another process, or closed to computing",
        "See its compute mode in nvidia-smi.",
    ),
    802: Problem(
        "driver-fault",
        "the NVIDIA driver is not ready",
        "Start its services, such as nvidia-fabricmanager.",
    ),
    803: Problem(
        "driver-mismatch",
        "the NVIDIA driver's library and its kernel module are of different versions",
        "Restart the computer, as a driver's update requires. If that does not help, reinstall "
        "the driver; in a container, remove any libcuda that the image brings.",
    ),
    804: Problem(
        "driver-mismatch",
        "CUDA's forward compatibility library does not support this GPU",
        "Remove the cuda-compat package, or take it out of LD_LIBRARY_PATH. If the driver has "
        "just been updated, restart the computer.",
    ),
}


def has_extra() -> bool:
    return find_spec("numba_cuda") is not None


def installed_toolkit() -> Toolkit | None:
    """The toolkit that numba-cuda will call, which is that of its bindings."""
    if not has_extra():
        return None
    return CUDA_12 if (_version("cuda-bindings") or "").startswith("12.") else CUDA_13


def usable_card() -> Card | Problem:
    """The first GPU, or what keeps it from running kernels."""
    try:
        library = _load_driver()
    except OSError:
        return _no_driver()
    try:
        card = _first_card(library)
    except _DriverError as error:
        return _fault(*error.args)
    return _mismatch(card) or card


def repair_advice(toolkit: Toolkit) -> str:
    if os.environ.get("NUMBA_DISABLE_CUDA", "0") != "0":
        return "Unset NUMBA_DISABLE_CUDA."
    return f"Install the {toolkit.extra} extra again. {_adding(toolkit.extra)}"


def _load_driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _first_card(library: ctypes.CDLL) -> Card:
    version = ctypes.c_int()
    _check(library.cuInit(0))
    _check(library.cuDriverGetVersion(ctypes.pointer(version)))

    def call(name: str, *arguments: object) -> None:
        _check(_entry_point(library, name, version.value, len(arguments))(*arguments))

    def number(name: str, *arguments: int) -> int:
        call(name, ctypes.pointer(found := ctypes.c_int()), *arguments)
        return found.value

    if not number("cuDeviceGetCount"):
        raise _DriverError(_NO_DEVICE)
    device = number("cuDeviceGet", 0)
    call("cuDeviceGetName", name := ctypes.create_string_buffer(256), len(name), device)
    major, minor = (number("cuDeviceGetAttribute", a, device) for a in _CAPABILITY_ATTRIBUTES)
    driver = version.value // 1000, version.value % 1000 // 10
    return Card(name.value.decode(errors="replace"), (major, minor), driver)


def _entry_point(library: ctypes.CDLL, name: str, version: int, arity: int) -> Callable[..., int]:
    """A function that takes a pointer and then integers. Drivers before CUDA 12 only export it."""
    if not hasattr(library, "cuGetProcAddress_v2"):
        return library[name]
    address, flags = ctypes.c_void_p(), ctypes.c_uint64(0)
    _check(library.cuGetProcAddress_v2(name.encode(), ctypes.byref(address), version, flags, None))
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, *[ctypes.c_int] * (arity - 1))
    return signature(address.value) if address.value else library[name]


def _check(status: int) -> None:
    if status:
        raise _DriverError(status)


def _no_driver() -> Problem:
    if sys.platform == "darwin":
        return Problem("no-driver", "macOS has no NVIDIA driver", "Use the CPU.")
    toolkit = installed_toolkit()
    cure = (
        f"If this machine has an NVIDIA GPU, install driver {(toolkit or CUDA_13).oldest_driver} "
        "or later; a container must also be given the GPU."
    )
    if toolkit is None:
        cure += f" Then add the cuda extra. {install_advice(CUDA_13.extra)}"
    return Problem("no-driver", "no NVIDIA driver was found", cure)


def _fault(status: int) -> Problem:
    if status == _NO_DEVICE:
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            cure = f"CUDA_VISIBLE_DEVICES is {visible!r:.60}. Unset it, or name a GPU in it."
        else:
            cure = "Check that nvidia-smi lists one. A container must be given the GPU."
        return Problem("no-card", "the NVIDIA driver finds no GPU", cure)
    cure = "Restart the computer, and check that nvidia-smi works. If not, reinstall the driver."
    unknown = Problem("driver-fault", "the NVIDIA driver cannot start", cure)
    code, cause, cure = _FAULTS.get(status, unknown)
    return Problem(code, f"{cause} (CUDA error {status})", cure)


def _mismatch(card: Card) -> Problem | None:
    """The first way in which the card, its driver and the packages do not suit each other."""
    has = f"the {card.name} has compute capability {_dotted(card.capability)}"
    serves = f"the NVIDIA driver serves CUDA {_dotted(card.driver)} at most"
    if card.capability < CUDA_12.oldest_capability:
        cause = f"{has}, and Gradloom needs {_dotted(CUDA_12.oldest_capability)}"
        return Problem("card-unsupported", cause, "Use the CPU, or a newer card.")
    if card.driver[0] < CUDA_12.major:
        cause = f"{serves}, and Gradloom needs CUDA {CUDA_12.major}"
        return Problem("driver-too-old", cause, f"Update it to {CUDA_12.oldest_driver} or later.")
    is_old_card = card.capability < CUDA_13.oldest_capability
    is_old_driver = card.driver[0] < CUDA_13.major
    toolkit = installed_toolkit()
    if toolkit is None:
        extra = (CUDA_12 if is_old_card or is_old_driver else CUDA_13).extra
        return Problem("no-extra", f"the {card.name} needs the {extra} extra", _adding(extra))
    if toolkit is CUDA_12:
        if not any(map(_version, _CUDA_13_COMPILERS)):
            return None
        cause = "packages of both CUDA 12 and CUDA 13 are installed, and get mixed"
        if is_old_card or is_old_driver:
            return Problem("both-extras", cause, f"Keep CUDA 12. {_adding(CUDA_12.extra)}")
        return Problem("both-extras", cause, f"Keep CUDA 13. {_adding(CUDA_13.extra)}")
    if is_old_card:
        cause = f"{has}, and the cuda extra's CUDA 13 needs {_dotted(CUDA_13.oldest_capability)}"
        return Problem("card-too-old", cause, f"Change to cuda12. {_adding(CUDA_12.extra)}")
    if is_old_driver:
        cure = f"Update it to {CUDA_13.oldest_driver} or later, or change to cuda12. "
        cause = f"{serves}, and the cuda extra needs CUDA 13"
        return Problem("driver-too-old", cause, cure + _adding(CUDA_12.extra))
    return None


def _adding(extra: str) -> str:
    """The commands that add an extra, after removing whatever would take its place."""
    rivals = list(filter(_version, _CUDA_13_PACKAGES)) if extra == CUDA_12.extra else []
    removal = f"First run: {pip_command()} uninstall {' '.join(rivals)}\n" if rivals else ""
    return removal + install_advice(extra)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _dotted(version: tuple[int, int]) -> str:
    return "{}.{}".format(*version)
