"""What all instructions share."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class Instruction:
    def views(self) -> list[View]:
        """The views that it touches, of which those that it writes come first."""
        found: list[View] = []
        for member in vars(self).values():
            if type(member) is View:
                found.append(member)
            elif type(member) is tuple and member and type(member[0]) is View:
                found += member
        return found

    def written(self) -> Sequence[View]:
        return self.views()[:1]
