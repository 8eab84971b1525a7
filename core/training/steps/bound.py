"""An engine with a graph's steps bound to it. A small one is kept for the next run."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.base import Engine, Executable, Reader
from gradloom.core.engine.plan import Plan
from gradloom.core.training.steps.plans import Routine, StepPlans

_SMALL_ARENA = 1 << 20


class BoundSteps:
    def __init__(self, engine: Engine[Any]) -> None:
        self.engine = engine
        self._executables: dict[Routine, Executable] = {}
        self._readers: dict[Routine, dict[Hashable, Reader]] = {}

    def executable(self, routine: Routine, plan_of: Callable[[Routine], Plan]) -> Executable:
        if (executable := self._executables.get(routine)) is None:
            executable = self.engine.bind(plan_of(routine))
            # If it needed a larger arena, the others must not keep the old one too.
            for known, other in list(self._executables.items()):
                is_outgrown = other.placement.arena is not executable.placement.arena
                if is_outgrown and other.plan.arena_size > _SMALL_ARENA:
                    del self._executables[known], self._readers[known]
            self._readers[routine] = {
                key: executable.reader(key) for key in executable.plan.outputs
            }
            self._executables[routine] = executable
        return executable

    def outputs(self, routine: Routine) -> dict[Hashable, Array]:
        """Those of the routine that has just run."""
        return {key: read() for key, read in self._readers[routine].items()}


_spares: WeakKeyDictionary[StepPlans, tuple[Hashable, BoundSteps]] = WeakKeyDictionary()


def keep_spare(plans: StepPlans, purpose: Hashable, steps: BoundSteps) -> None:
    """Keep steps that nothing else uses any more, for as long as their plans are kept."""
    _spares[plans] = purpose, steps


def take_spare(plans: StepPlans, purpose: Hashable) -> BoundSteps | None:
    """Steps that were kept for this purpose. Their variables still hold the last run's values."""
    known, steps = _spares.pop(plans, (None, None))
    return steps if known == purpose else None
