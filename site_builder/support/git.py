"""Running git."""

import os
import subprocess
from pathlib import Path

from site_builder.errors import UsageError

# Git sets these for its hooks. With them, any folder would pass for the repository's top.
_OF_A_HOOK = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitFailed(UsageError):
    """It has git's own words."""


def git(folder: Path, *arguments: str | Path, data: bytes = b"", **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            input=data,
            capture_output=True,
            env=inherited | variables,
        )
    except FileNotFoundError:
        raise UsageError("git: It is not on PATH. Install it to compare revisions.") from None
    if done.returncode:
        raise GitFailed(f"git: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")
