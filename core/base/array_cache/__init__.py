"""The data cache: large arrays in files that are mapped into memory, and kept between runs."""

from gradloom.core.base.array_cache.entries import Entry, cached, identity_of
from gradloom.core.base.array_cache.files import is_on_disk, new_array

__all__ = ["Entry", "cached", "identity_of", "is_on_disk", "new_array"]
