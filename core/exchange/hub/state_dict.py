"""A model's tensors by name, from one safetensors file or from its shards."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.base.errors import FileError
from gradloom.core.exchange.hub.config import Config
from gradloom.core.exchange.hub.names import CONFIG, PICKLES, SHARD_INDEX, WEIGHTS
from gradloom.core.formats import disk
from gradloom.core.formats.safetensors_file import open_safetensors
from gradloom.core.ir.types import format_shape

NO_PICKLES = "Gradloom never opens a pickle, because one can run any code."

_SHARD = re.compile(r"\w[\w.-]*\.safetensors")
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}


class StateDict:
    """Hands out float32 tensors in the shapes that the config calls for."""

    def __init__(self, tensors: Mapping[str, Array], prefix: str) -> None:
        """A model with a head has `prefix` before its body's names, and a bare one has not."""
        self._tensors = {_plain(name, prefix): array for name, array in tensors.items()}
        self._taken: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def take(self, name: str, *shape: int) -> Array:
        if name not in self._tensors:
            raise FileError(f"Its weights lack the tensor '{name}', which its {CONFIG} calls for.")
        array = self._tensors[name]
        if array.shape != shape:
            raise FileError(
                f"Its tensor '{name}' has the shape {format_shape(array.shape)}, "
                f"but its {CONFIG} calls for {format_shape(shape)}."
            )
        if array.dtype.name not in FLOATS:
            raise FileError(f"Its tensor '{name}' holds {array.dtype.name}, and not floats.")
        self._taken.add(name)
        return array.astype(np.float32, copy=False)

    def unused(self, ignored: str) -> list[str]:
        """The names that were never taken, but for those that match a pattern."""
        names = self._tensors.keys() - self._taken
        return sorted(name for name in names if not re.fullmatch(ignored, name))


def _plain(name: str, prefix: str) -> str:
    module, dot, part = name.removeprefix(prefix).rpartition(".")
    return module + dot + _OLD_NAMES.get(part, part)


def shard_names(index: Path) -> list[str]:
    config = Config.read(index)
    names = list(config.section("weight_map").options.values())
    if not names or not all(isinstance(name, str) and _SHARD.fullmatch(name) for name in names):
        config.reject("weight_map", "a table of the safetensors files beside it")
    return sorted(set(names))


def weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).exists():
        return [folder / WEIGHTS]
    if (folder / SHARD_INDEX).exists():
        return [folder / name for name in shard_names(folder / SHARD_INDEX)]
    others = sorted(folder.glob("[!.]*.safetensors"))
    if len(others) == 1:
        return others
    if others:
        raise FileError(f"It has several safetensors files, but no {WEIGHTS} or {SHARD_INDEX}.")
    if pickles := sorted(path.name for pattern in PICKLES for path in folder.glob(pattern)):
        raise FileError(
            f"Its weights are only in a pickle, '{pickles[0]}'. {NO_PICKLES} "
            "Save the model as safetensors."
        )
    raise FileError(f"It has no {WEIGHTS}.")


def read_tensors(files: Iterable[Path]) -> dict[str, Array]:
    tensors: dict[str, Array] = {}
    for path in files:
        if not path.exists():
            raise FileError(f"Its file '{path.name}' is missing.")
        with disk.naming("read", path) as file:
            tensors |= open_safetensors(file).tensors
    return tensors
