"""For a worker to import, so it is free of Qt."""

import time
from contextlib import suppress

from gradloom.core.data.readers.progress import reporter


def read_for_ever():
    report = reporter("Reading for ever", 2)
    while True:
        time.sleep(0.01)
        with suppress(Exception):  # as a reader skips a bad file
            report(1)


def take_all_memory():
    return bytearray(2**62)


class TooLargeToReceive:
    def __reduce__(self):
        return take_all_memory, ()
