"""Progress reports for long reads.

They go through logging, where the terminal and the window both listen.
"""

import logging
import time
from collections.abc import Callable

_log = logging.getLogger(__name__)
_SECONDS_BETWEEN_REPORTS = 0.1


def announce(activity: str, total: int) -> None:
    """Report at once that work has begun, where the first progress may be long in coming."""
    _log.info(activity, extra={"progress": (0, total)})


def reporter(activity: str, total: int) -> Callable[[int], None]:
    """A progress callback: call it with how much is done, as often as you like.

    Quick work stays silent. A listener cancels the work by raising from its handler.
    """
    due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
    has_reported = False

    def report(done: int) -> None:
        nonlocal due, has_reported
        if time.monotonic() >= due or (has_reported and done >= total):
            due, has_reported = time.monotonic() + _SECONDS_BETWEEN_REPORTS, True
            _log.info(activity, extra={"progress": (min(done, total), total)})

    return report
