"""The harness's cache of compiled libraries, which all of a user's projects share."""

import os
from datetime import datetime
from pathlib import Path

import platformdirs


def unused_native_builds(since: datetime) -> list[Path]:
    """The harness touches a build's folder each time that it loads it."""
    if chosen := os.environ.get("TORCH_EXTENSIONS_DIR"):
        cache = Path(chosen).expanduser() / "kernels-benchmark-tools"
    else:
        caches = os.environ.get("XDG_CACHE_HOME") or platformdirs.user_cache_dir()
        cache = Path(caches, "kernels-benchmark-tools", "native")
    entries = (lock.parent for lock in sorted(cache.glob("*/lock")))
    return [entry for entry in entries if entry.stat().st_mtime < since.timestamp()]
