"""Names for formats in which no two may be alike."""

from collections.abc import Iterable


class UniqueNames:
    """Hands out each name once, numbering any repeats."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._last_number = dict.fromkeys(taken, 1)

    def claim(self, wish: str) -> str:
        """The wish itself if it is free, and else the first free one of wish_2, wish_3, ..."""
        name = wish
        while name in self._last_number:
            self._last_number[wish] += 1
            name = f"{wish}_{self._last_number[wish]}"
        self._last_number[name] = 1
        return name
