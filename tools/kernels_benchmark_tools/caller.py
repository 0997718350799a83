"""The user's folders. Paths that a script gives to the harness start at the script's own."""

import os
import sys
from pathlib import Path

PathName = str | os.PathLike[str]


def callers_folder() -> Path:
    """The folder of the file that called the asking function, or else the working folder."""
    script = sys._getframe(2).f_globals.get("__file__")
    return locate(Path.cwd(), script).parent if script else Path.cwd()


def locate(root: Path, name: PathName) -> Path:
    """The absolute path, with links kept: their targets may lie anywhere."""
    return Path(os.path.normpath(root / name))


def user_cache() -> Path:
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).absolute() / "kernels-benchmark-tools"
