"""The uv program, and the variables and the Python to give it."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

_PATH_VARIABLES = (
    *("UV_FIND_LINKS", "UV_CACHE_DIR", "UV_CONFIG_FILE"),
    *("UV_CONSTRAINT", "UV_OVERRIDE", "UV_BUILD_CONSTRAINT"),
)
_RESOLUTION = re.compile(
    r"UV_(?:(?:DEFAULT_|EXTRA_|NO_)?INDEX(?:_URL|_STRATEGY)?|FIND_LINKS|CONFIG_FILE|CONSTRAINT"
    r"|OVERRIDE|EXCLUDE_NEWER|PRERELEASE|RESOLUTION|TORCH_BACKEND)"
)
# Each would make uv ignore the job's own settings, or install somewhere else.
_DROPPED = (
    *("UV_NO_CONFIG", "UV_NO_SOURCES", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_WORKING_DIR"),
    *("UV_PROJECT", "UV_FROZEN", "VIRTUAL_ENV", "PYTHONPATH", "PYTHONHOME"),
)


def uv_program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        return shutil.which("uv") or "uv"


def uv_variables() -> dict[str, str]:
    """The user's variables, for a uv that runs in another folder."""
    variables = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    for name in variables.keys() & _PATH_VARIABLES:
        if variables[name] and os.path.exists(variables[name]):  # noqa: PTH110
            variables[name] = str(Path(variables[name]).absolute())
    return variables


def resolution_variables() -> dict[str, str]:
    return {name: value for name, value in uv_variables().items() if _RESOLUTION.fullmatch(name)}


def python_request(requires_python: str) -> str:
    """What to give uv's `--python`."""
    if not requires_python:
        return sys.executable
    from packaging.specifiers import SpecifierSet

    allowed = SpecifierSet(requires_python).contains(platform.python_version(), prereleases=True)
    return sys.executable if allowed else requires_python
