"""The node types by name: the built-in ones, and then those of packages and scripts."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from gradloom.core.nodes.plugins import Plugins

Declared = TypeVar("Declared")


class Registry(Mapping[str, Declared]):
    """Imports the plugins only when it is listed, or asked for a name that it lacks."""

    def __init__(self, built_in: Mapping[str, Declared]) -> None:
        self._built_in = built_in
        self.own: dict[str, Declared] = {}
        self.plugins = Plugins()
        self.revision = 0
        """Grows when a script declares a type or reloads one, which outdates every plan."""

    def get(self, name: str, default: Any = None) -> Declared | None:  # type: ignore[override]
        found = self._built_in.get(name) or self.own.get(name)
        if found is None:
            self.plugins.load()
            return self.own.get(name, default)
        return found

    def __getitem__(self, name: str) -> Declared:
        found = self.get(name)
        if found is None:
            raise KeyError(name)
        return found

    def __iter__(self) -> Iterator[str]:
        self.plugins.load()
        return iter([*self._built_in, *self.own])

    def __len__(self) -> int:
        self.plugins.load()
        return len(self._built_in) + len(self.own)
