"""The data cache: large arrays in files that are mapped into memory, and kept between runs."""

from gradloom.core.base.array_cache.entries import (
    Entry,
    cached,
    derived,
    digest_of,
    identity_of,
    kept_entry,
)
from gradloom.core.base.array_cache.files import can_keep, is_on_disk, new_array, release_pages
from gradloom.core.base.array_cache.rows import joined_rows, mapped_rows

__all__ = [
    "Entry",
    "cached",
    "can_keep",
    "derived",
    "digest_of",
    "identity_of",
    "is_on_disk",
    "joined_rows",
    "kept_entry",
    "mapped_rows",
    "new_array",
    "release_pages",
]
