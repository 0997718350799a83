"""What git knows about the project. All of it is optional."""

import hashlib
import os
import re
from pathlib import Path

import msgspec

from site_builder.errors import UsageError
from site_builder.model.run import Commit
from site_builder.settings import Project
from site_builder.support.git import git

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
    remote = project.settings.repository or _git(project.root, "remote", "get-url", "origin")
    url = web_address(remote)
    if not url:
        return None
    return Commit(url=url, prefix=_git(project.root, "rev-parse", "--show-prefix"))


def find_commit(project: Project, repository: Commit | None) -> Commit | None:
    """The commit that is checked out. What a build writes does not make it dirty."""
    sha = _git(project.root, "rev-parse", "--verify", "HEAD")
    if not sha:
        return repository
    written = (project.results, project.output, project.cache)
    ours = [project.relative(path) for path in written if path.is_relative_to(project.root)]
    paths = [".", *(f":(exclude,literal){path}" for path in ours)]
    # The user's settings may hide new files and edited submodules.
    options = ["--porcelain", "--untracked-files=normal", "--ignore-submodules=none"]
    dirty = bool(_git(project.root, "--no-optional-locks", "status", *options, "--", *paths))
    return msgspec.structs.replace(repository or Commit(), sha=sha, dirty=dirty)


def tracked_files(project: Project) -> set[Path]:
    """Of the whole repository, but not of its submodules."""
    names = _git(project.root, "ls-files", "-z", ":/").split("\0")
    return {Path(os.path.normpath(project.root / name)) for name in names if name}


def may_predate_head(project: Project, path: str) -> bool:
    """Whether the commit before HEAD has the file. In a shallow clone, whether HEAD has it."""
    is_shallow = _git(project.root, "rev-parse", "--is-shallow-repository") == "true"
    revision = "HEAD" if is_shallow else "HEAD^"
    return bool(_git(project.root, "rev-parse", "--verify", f"{revision}:./{path}"))


def git_converts_line_ends(path: Path) -> bool:
    """Whether git holds this file with LF, and would commit it so, as under `core.autocrlf`."""
    if not _git(path.parent, "ls-files", "--eol", "--", f":(literal){path.name}").startswith(
        "i/lf"
    ):
        return False
    content = path.read_bytes().replace(b"\r\n", b"\n")
    blob = b"blob %d\0%s" % (len(content), content)
    ids = {hashlib.new(name, blob).hexdigest() for name in ("sha1", "sha256")}
    return _git(path.parent, "hash-object", "--", path.name) in ids


def _git(folder: Path, *arguments: str) -> str:
    try:
        return git(folder, *arguments).encode(errors="replace").decode()
    except (UsageError, OSError):
        return ""
