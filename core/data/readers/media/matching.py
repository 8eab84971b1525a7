"""Finds the file that each row of a table names, however the name is written."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

from gradloom.core.data.readers.media.folders import PathParts
from gradloom.core.data.readers.media.medium import Medium, without_suffix
from gradloom.core.data.readers.usual_names import SplitName, parse_name

ABSENT = -1

_WHOLE_NUMBER = re.compile(r"([0-9]{1,18})(\.0+)?")
# So many rows with the right folder show that the folders in the names are meant.
_TELLING_SHARE = 0.2


class Matches(NamedTuple):
    """The files that a column of file names stands for."""

    files: list[int]
    """For each name, a place among the files, or ABSENT."""
    doubts: dict[int, list[int]]
    """For each name that fits several files equally, their places."""
    has_other_folders: bool
    """Whether most names put their file in another folder than its own."""

    @property
    def found(self) -> set[int]:
        return set(self.files) - {ABSENT}


def steps_of(name: str) -> PathParts:
    """The steps of a path as any system writes it."""
    text = unicodedata.normalize("NFC", name.strip().strip("\"'"))
    return tuple(step for step in re.split(r"[\\/]", text) if step not in ("", "."))


class FileIndex:
    """Files by their names. Each path starts with the name of the folder that was read."""

    def __init__(self, paths: Sequence[PathParts], medium: Medium) -> None:
        self.medium = medium
        self._paths = [tuple(unicodedata.normalize("NFC", s) for s in path) for path in paths]
        self._by_name, self._by_stem, self._by_number = (
            defaultdict[object, list[int]](list) for _ in range(3)
        )
        for place, path in enumerate(self._paths):
            name = path[-1].casefold()
            self._by_name[name].append(place)
            self._by_stem[stem := without_suffix(name)].append(place)
            if number := _WHOLE_NUMBER.fullmatch(stem):
                self._by_number[int(number[1])].append(place)

    def __len__(self) -> int:
        return len(self._paths)

    def named(self, name: str) -> list[int]:
        """The files of that name, in any folder. Failing those, of that name but for its ending.

        A spreadsheet makes 7 of 007, so whole numbers go by their value last.
        """
        if not (steps := steps_of(name)):
            return []
        last = steps[-1].casefold()
        stem = without_suffix(last)
        number = _WHOLE_NUMBER.fullmatch(stem)
        return (
            self._by_name.get(last)
            or self._by_stem.get(last)
            or self._by_stem.get(stem)
            or self._by_number.get(number and int(number[1]), [])
        )

    def match(self, names: Sequence[str], home: PathParts, split: SplitName | None) -> Matches:
        """The table lies in the folder `home`, and its own name may tell of a `split`."""
        files, doubts, agreeing, differing = [], {}, 0, []
        best_for = cache(partial(self._best_for, home=home, split=split))
        for row, name in enumerate(names):
            steps, found = steps_of(name), best_for(name)
            if len(found) > 1:
                doubts[row] = found
            elif found and len(steps) > 1:
                if _shared_folders(steps, self._paths[found[0]]):
                    agreeing += 1
                else:
                    differing.append(row)
            files.append(found[0] if len(found) == 1 else ABSENT)
        are_folders_meant = agreeing >= _TELLING_SHARE * (agreeing + len(differing))
        for row in differing if are_folders_meant else ():
            files[row] = ABSENT
        return Matches(files, doubts, not are_folders_meant)

    def _best_for(self, name: str, home: PathParts, split: SplitName | None) -> list[int]:
        if len(found := self.named(name)) < 2:
            return found
        steps = steps_of(name)
        if len(steps) > 1:  # every class may have its own 1.png
            found = self._by_ending.get(_ending(steps), found)
        fits = [self._fit(steps, self._paths[place], home, split) for place in found]
        best = max(fits)
        return [place for place, fit in zip(found, fits, strict=True) if fit == best]

    @cached_property
    def _by_ending(self) -> dict[PathParts, list[int]]:
        groups = defaultdict(list)
        for place, path in enumerate(self._paths):
            groups[_ending(path)].append(place)
        return groups

    @staticmethod
    def _fit(
        steps: PathParts, path: PathParts, home: PathParts, split: SplitName | None
    ) -> tuple[int, ...]:
        """How well a name fits one of several files, by the surest sign first."""
        return (
            _shared_folders(steps, path),
            path[:-1] == (*home, *steps[:-1]),
            path[: len(home)] == home,
            split is not None and any(parse_name(step).split == split for step in path[:-1]),
            steps[-1].casefold() == path[-1].casefold(),
            without_suffix(steps[-1]) == without_suffix(path[-1]),
        )


def _ending(path: PathParts) -> PathParts:
    return path[-2].casefold(), without_suffix(path[-1].casefold())


def _shared_folders(first: PathParts, second: PathParts) -> int:
    """How many of their last folders are the same."""
    count = 0
    for ours, theirs in zip(first[-2::-1], second[-2::-1], strict=False):
        if ours.casefold() != theirs.casefold():
            break
        count += 1
    return count
