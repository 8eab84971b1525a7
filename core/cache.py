"""Where files that can be made or fetched again are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("GRADLOOM_CACHE_DIR"):
        return Path(chosen)
    try:
        import platformdirs
    except ImportError:  # the GPU check also runs from a bare checkout
        return Path.home() / ".cache" / "gradloom"
    return platformdirs.user_cache_path("gradloom", appauthor=False)
