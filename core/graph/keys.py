"""The keys that identify a node through its Calls, and a stored tensor."""

from typing import NamedTuple, TypeAlias

Path: TypeAlias = tuple[int, ...]
"""A node's id, after those of the Calls and Whiles that lead to it."""

_START = "@start"


class LeafKey(NamedTuple):
    """A tensor's place in the graph. It outlasts renames, but not grouping or expanding."""

    node_id: int
    part: str = ""
    """'weight' or 'bias' for a layer's; empty for the value of an Input or Parameter."""
    calls: Path = ()
    """In a subgraph, the Calls whose own copy this is; empty for the shared one."""

    @property
    def shared(self) -> "LeafKey":
        """The key of the subgraph's own value, from which each Call's copy starts."""
        return self._replace(calls=())

    @property
    def start(self) -> "LeafKey":
        """The key of the value that it starts from, if that was imported rather than drawn."""
        return self._replace(part=self.plain_part + _START)

    @property
    def is_start(self) -> bool:
        return self.part.endswith(_START)

    @property
    def plain_part(self) -> str:
        return self.part.removesuffix(_START)
