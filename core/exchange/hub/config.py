"""A model's JSON files, read with a check of each option."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from gradloom.core.base.errors import FileError
from gradloom.core.formats import disk

Option = TypeVar("Option")

MOST_LAYERS = 1000
_LARGEST = 2**31


def read_json(path: Path) -> Any:
    try:
        return json.loads(disk.read_file(path))
    except OSError as error:
        raise FileError(f"Its {path.name} cannot be read: {error.strerror or error}.") from None
    except (ValueError, RecursionError) as error:
        raise FileError(f"Its {path.name} is not valid JSON: {error}.") from None


class Config:
    """A JSON object. An option that is absent or null has the default that it is asked with."""

    def __init__(self, options: object, file: str) -> None:
        if not isinstance(options, dict):
            raise FileError(f"Its {file} does not hold the options of a model.")
        self.options: Mapping[str, Any] = {k: v for k, v in options.items() if v is not None}
        self.file = file

    @classmethod
    def read(cls, path: Path) -> "Config":
        return cls(read_json(path), path.name)

    @classmethod
    def read_if_any(cls, path: Path | None, file: str) -> "Config":
        """A file that the model need not have. Without it, every option has its default."""
        return cls.read(path) if path is not None and path.exists() else cls({}, file)

    def __contains__(self, name: str) -> bool:
        return name in self.options

    def section(self, name: str) -> "Config":
        options = self.options.get(name, {})
        if not isinstance(options, dict):
            self.reject(name, "an object")
        return Config(options, self.file)

    def size(self, name: str, default: int, least: int = 1, most: int = _LARGEST) -> int:
        value = self.options.get(name, default)
        if type(value) is not int or not least <= value <= most:
            limit = f" to {most:,}" if most < _LARGEST else ""
            self.reject(name, f"a whole number from {least}{limit}")
        return value

    def sizes(self, name: str, default: tuple[int, ...], most: int = _LARGEST) -> tuple[int, ...]:
        values = self.options.get(name, default)
        is_list = isinstance(values, list | tuple) and 0 < len(values) <= MOST_LAYERS
        if not is_list or not all(type(n) is int and 1 <= n <= most for n in values):
            self.reject(name, f"a list of whole numbers from 1 to {most:,}")
        return tuple(values)

    def pair(self, name: str, default: int) -> tuple[int, int]:
        """A height and a width, or one number for both."""
        if not isinstance(self.options.get(name), list):
            return (self.size(name, default),) * 2
        if len(sizes := self.sizes(name, ())) != 2:
            self.reject(name, "one or two numbers")
        return sizes[0], sizes[1]

    def number(self, name: str, default: float, most: float = _LARGEST) -> float:
        value = self.options.get(name, default)
        if type(value) not in (int, float) or not 0 <= value <= most:
            self.reject(name, "a number from 0" + f" to {most:g}" * (most < _LARGEST))
        return float(value)

    def rate(self, name: str, default: float) -> float:
        return self.number(name, default, most=1)

    def numbers(self, name: str, default: tuple[float, ...]) -> tuple[float, ...]:
        values = self.options.get(name, default)
        values = values if isinstance(values, list | tuple) else [values]
        if not all(type(value) in (int, float) and abs(value) < _LARGEST for value in values):
            self.reject(name, "a list of numbers")
        return tuple(map(float, values))

    def flag(self, name: str, default: bool) -> bool:
        value = self.options.get(name, default)
        if not isinstance(value, bool):
            self.reject(name, "true or false")
        return value

    def text(self, name: str, default: str) -> str:
        value = self.options.get(name, default)
        if not isinstance(value, str):
            self.reject(name, "text")
        return value

    def choice(self, name: str, default: Any, choices: Mapping[Any, Option]) -> Option:
        """What the option's value stands for. Any value but the `choices` is refused."""
        value = self.options.get(name, default)
        if isinstance(value, list | dict) or value not in choices:
            self.refuse(name)
        return choices[value]

    def require(self, **implemented: object) -> None:
        """Refuse each of these options unless it is absent, or has the one value given here."""
        for name, value in implemented.items():
            found = self.options.get(name, value)
            if found != value and (found or value):
                self.refuse(name)

    def refuse(self, name: str) -> NoReturn:
        raise FileError(f"{self._setting(name)}, which Gradloom does not implement.")

    def reject(self, name: str, expected: str) -> NoReturn:
        raise FileError(f"{self._setting(name)}, but it must be {expected}.")

    def _setting(self, name: str) -> str:
        if name not in self.options:
            return f"Its {self.file} leaves {name} at its default"
        return f"Its {self.file} sets {name:.60} to {json.dumps(self.options[name]):.80}"
