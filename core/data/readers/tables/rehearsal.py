"""Tries a workbook in a process of its own, since calamine aborts one that runs out of memory."""

import subprocess
import sys
from pathlib import Path

from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import format_bytes, free_memory

# It holds every cell between a sheet's corners, filled or not, up to a hundred million.
_MOST_BYTES_OF_CELLS = 32 * 10**8
_BYTES_PER_UNPACKED_BYTE = 4
_SCRIPT = """
import resource, sys
from python_calamine import CalamineWorkbook
room, path, *sheets = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_AS, (int(room), int(room)))
book = CalamineWorkbook.from_filelike(open(path, "rb"))
list(map(book.get_sheet_by_name, sheets))
"""


def rehearse(path: Path, unpacked_bytes: int, *sheets: str) -> None:
    """Refuses a workbook that cannot be opened, and these sheets read, in the free memory."""
    room = free_memory()
    is_ample = room > _MOST_BYTES_OF_CELLS + _BYTES_PER_UNPACKED_BYTE * unpacked_bytes
    if is_ample or sys.platform != "linux":  # the others enforce no such cap, and swap instead
        return
    command = [sys.executable, "-P", "-c", _SCRIPT, str(room), str(path), *sheets]
    trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if trial.returncode < 0:  # an ordinary error is met again, and explained, by the real reading
        raise DataError(
            f"It needs more than the {format_bytes(room)} of memory that is free. "
            "Delete any stray cells far from the table, or save it as CSV."
        )
