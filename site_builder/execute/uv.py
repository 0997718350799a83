"""Calling uv for one job, and keeping what it says."""

import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli_w

from site_builder.execute.process import run_command
from site_builder.execute.pythons import uv_program, uv_variables
from site_builder.model.job import HARNESS, Bundle
from site_builder.model.requirements import LOCAL, map_strings, name_of, pinned
from site_builder.support.masking import Masker

_TIMEOUT_SECONDS = 3 * 3600
# uv only warns of these, and going on without the cell's index could install a namesake.
_IGNORED_SETTING = re.compile(
    r"Ignoring (unknown setting \S+) in `pyproject.toml`"
    r"|Failed to parse `pyproject.toml` during settings discovery(?s:.*?)\^\n *(.+)"
)
_REMEDIES = (
    ("No space left|quota exceeded", "Free some space (`site-builder prune` helps)."),
    ("error sending request", "Check the network, or pass --system-env."),
    ("", "Correct the header's dependencies, or pass --override."),
)


class InstallError(Exception):
    """The job's environment could not be made. The message is for the page."""


class Uv:
    """Runs in `folder`, where the job's dependencies stand as a `pyproject.toml`.

    `uv pip install -r script.py` would ignore the script's sources and install their namesakes
    from the index. From a `pyproject.toml`, uv honours sources and indexes.
    """

    def __init__(
        self, folder: Path, masker: Masker, heard: Callable[[str], None], cancel: threading.Event
    ) -> None:
        self._folder, self._masker, self._heard, self._cancel = folder, masker, heard, cancel
        self.log = bytearray()

    def describe(self, bundle: Bundle, local_root: Path, pins: dict[str, str]) -> None:
        job = bundle.job

        def resolve(text: str) -> str:
            text = bundle.secrets.get(text, text)
            local = os.path.normpath(local_root / text.removeprefix(LOCAL))
            return local if text.startswith(LOCAL) else text

        settings: dict[str, Any] = map_strings(job.uv, resolve)
        settings |= _versions(settings, map_strings(job.options.overrides, resolve), pins)
        given = [*map(name_of, job.dependencies), *(source.name for source in job.local_sources)]
        if HARNESS not in given and HARNESS not in settings["sources"]:
            # Another package may ask for it, and in an index a stranger could own the name.
            settings["override-dependencies"].append(f"{HARNESS}; python_version < '0'")
        dependencies, settings["override-dependencies"] = _keeping_sources(
            list(job.dependencies), settings["override-dependencies"], settings["sources"]
        )
        project = {"name": "cell", "version": "0", "dependencies": dependencies}
        document = {"project": map_strings(project, resolve), "tool": {"uv": settings}}
        self._folder.mkdir(exist_ok=True)
        (self._folder / "pyproject.toml").write_text(tomli_w.dumps(document), "utf-8")

    def __call__(self, *arguments: str | Path) -> None:
        self._folder.mkdir(exist_ok=True)
        start = len(self.log)
        ended = run_command(
            [uv_program(), "--color=never", "--no-progress", *arguments],
            cwd=self._folder,
            env=uv_variables(),
            masker=self._masker,
            stdout=self._hear,
            stderr=self._hear,
            timeout=_TIMEOUT_SECONDS,
            cancel=self._cancel,
        )
        said = self.log[start:].decode(errors="replace")
        if ended.status != 0:
            raise InstallError(_explain(said) or f"uv {ended.stopped or ended.describe()}.")
        if ignored := _IGNORED_SETTING.search(said):
            raise InstallError(
                f"uv cannot use the cell's settings: {(ignored[1] or ignored[2])[:200]}. "
                "Correct `[tool.uv]`."
            )

    def _hear(self, data: bytes) -> None:
        self.log += data
        self._heard(data.decode(errors="replace"))


def _versions(
    settings: dict[str, Any], overrides: list[str], pins: dict[str, str]
) -> dict[str, Any]:
    """A version is pinned by a constraint, which keeps extras; a commit or URL, by an override."""
    addresses = {name: pin for name, pin in pins.items() if pin.startswith("@")}
    overrides = [*overrides, *(pinned(name, pin) for name, pin in addresses.items())]
    replaced = set(map(name_of, overrides))
    kept = [
        item for item in settings.get("override-dependencies", ()) if name_of(item) not in replaced
    ]
    exact = [pinned(name, pin) for name, pin in pins.items() if name not in addresses]
    return {
        "override-dependencies": kept + overrides,
        "constraint-dependencies": exact or settings.get("constraint-dependencies", []),
        "sources": {n: s for n, s in settings.get("sources", {}).items() if n not in addresses},
    }


def _keeping_sources(
    dependencies: list[str], overrides: list[str], sources: dict[str, list[dict[str, Any]]]
) -> tuple[list[str], list[str]]:
    """`uv pip` forgets the source of a package that is overridden, and installs its namesake.

    An override can hold a path. For another source it takes the dependency's place instead.
    """
    kept, moved = [], []
    for override in overrides:
        wanted, semicolon, marker = override.partition(";")
        choices = [] if "@" in wanted else sources.get(name_of(override), [])
        if not choices:
            kept.append(override)
        elif [choice.keys() for choice in choices] == [{"path"}]:
            name = re.split(r"[<>=!~(]", wanted)[0].strip()
            kept.append(f"{name} @ {Path(choices[0]['path']).as_uri()} {semicolon}{marker}".strip())
        else:
            moved.append(override)
    names = set(map(name_of, moved))
    return [item for item in dependencies if name_of(item) not in names] + moved, kept


def _explain(said: str) -> str:
    lines = [line.strip(" ×├╰─▶│") for line in said.splitlines()]
    starts = [n for n, line in enumerate(said.splitlines()) if re.match(r" *×|error:", line)]
    cause = " ".join(" ".join(lines[starts[0] if starts else 0 :]).split()).replace(" cause:", ":")
    if not cause:
        return ""
    remedy = next(remedy for sign, remedy in _REMEDIES if re.search(sign, cause))
    cause = cause.removeprefix("error: ")[:600].rstrip(".")
    return f"uv could not make the environment: {cause}. {remedy}"
