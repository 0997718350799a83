"""What git knows about the project. All of it is optional."""

import re
import subprocess

import msgspec

from site_builder.model.run import Commit
from site_builder.settings import Project

_REMOTE = re.compile(
    r"(?:https?://(?:[^/]*@)?(?P<web>[^/@]+)/|ssh://(?:[^/@]*@)?(?P<ssh>[^/:]+)(?::\d+)?/"
    r"|(?:[\w.-]+@)?(?P<scp>[\w-]+\.[\w.-]+):)(?P<path>.+?)(?:\.git)?/?"
)


def web_address(remote: str) -> str:
    """A remote's page, without its credentials. A remote on a local disk has none."""
    match = _REMOTE.fullmatch(remote)
    if not match:
        return ""
    return f"https://{match['web'] or match['ssh'] or match['scp']}/{match['path']}"


def find_repository(project: Project) -> Commit | None:
    url = web_address(project.settings.repository or _git(project, "remote", "get-url", "origin"))
    return Commit(url=url, prefix=_git(project, "rev-parse", "--show-prefix")) if url else None


def find_commit(project: Project, repository: Commit | None) -> Commit | None:
    """The commit that is checked out. What a build writes does not make it dirty."""
    sha = _git(project, "rev-parse", "--verify", "HEAD")
    if not sha:
        return repository
    written = (project.results, project.output, project.cache)
    ours = [project.relative(path) for path in written if path.is_relative_to(project.root)]
    paths = [".", *(f":(exclude,literal){path}" for path in ours)]
    dirty = bool(_git(project, "--no-optional-locks", "status", "--porcelain", "--", *paths))
    return msgspec.structs.replace(repository or Commit(), sha=sha, dirty=dirty)


def _git(project: Project, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=project.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=60,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
