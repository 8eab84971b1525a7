"""A question for a worker that each edit asks anew."""

from collections.abc import Callable
from typing import Generic, TypeVar

from gradloom.app.workers.client import Reply
from gradloom.app.workers.serve import Failure

Result = TypeVar("Result")


class Inquiry(Generic[Result]):
    """One call at a time: edits made meanwhile void its answer, and all share the next."""

    def __init__(
        self,
        call: Callable[[], Reply[Result]],
        take: Callable[[Result | Failure], object],
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        self._call, self._take, self._is_wanted = call, take, is_wanted
        self.is_current = False
        """Whether the last answer that was taken still holds."""
        self._is_waiting = False
        self._is_overtaken = False

    def outdate(self) -> None:
        self.is_current, self._is_overtaken = False, True
        self.ask()

    def ask(self) -> None:
        if not self.is_current and not self._is_waiting and self._is_wanted():
            self._call().then(self._on_answer, self._on_answer)
            self._is_waiting, self._is_overtaken = True, False

    def _on_answer(self, answer: Result | Failure) -> None:
        self._is_waiting = False
        if self._is_overtaken:
            self.ask()
        else:
            self.is_current = True
            self._take(answer)
