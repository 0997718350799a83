"""Calling uv for one job, and keeping what it says."""

import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from site_builder.errors import SourceError
from site_builder.execute.process import Process
from site_builder.execute.reads import listing_headers
from site_builder.model.job import HARNESS, Bundle
from site_builder.model.requirements import (
    DIRECT_PATH,
    LOCAL,
    map_indexes,
    map_strings,
    merge_settings,
    name_of,
    pinned,
)
from site_builder.support.causes import installer_cause
from site_builder.support.masking import Masker
from site_builder.support.text import read_source
from site_builder.support.uv import uv_program, uv_variables

HASHES = "hashes.txt"
_BY_BACKEND = ("torch", "triton", "pytorch-triton")
_TIMEOUT_SECONDS = 3 * 3600
# uv only warns of these, and going on without the cell's index could install a namesake.
_IGNORED_SETTING = re.compile(
    r"Ignoring (unknown setting \S+) in `pyproject.toml`"
    r"|Failed to parse `pyproject.toml` during settings discovery(?s:.*?)\^\n *(.+)"
)
_NOT_IN_A_CONFIG_FILE = {"sources", "environments", "required-environments", "conflicts"}
_REMEDIES = (
    ("Hash mismatch", "It is not the file that was locked. If you trust it, lock the cell anew."),
    ("No space left|quota exceeded", "Free some space (`site-builder prune` helps)."),
    ("error sending request", "Check the network, or pass --system-env."),
)
_QUOTES = ("[stdout]", "[stderr]")
_USUAL_REMEDY = "Correct the header's dependencies, or pass --override."


class InstallError(Exception):
    """The job's environment could not be made. The message is for the page."""

    def __init__(self, message: str, log: bytes = b"") -> None:
        super().__init__(message)
        self.log = log
        """What uv said."""


class Uv:
    """Runs in `folder`, where the job's dependencies stand as a `pyproject.toml`.

    `uv pip install -r script.py` would ignore the script's sources and install their namesakes
    from the index. From a `pyproject.toml`, uv honours sources and indexes.
    """

    def __init__(
        self, folder: Path, masker: Masker, report: Callable[[str], None], cancel: threading.Event
    ) -> None:
        self._folder, self._masker, self._report, self._cancel = folder, masker, report, cancel
        self.headers = folder / "headers"
        """Lists what any native code that it built included."""
        self._variables = uv_variables() | listing_headers(self.headers)
        self.log = bytearray()

    def write_project(self, bundle: Bundle, local_root: Path, pins: dict[str, str]) -> None:
        job = bundle.job

        def resolve(text: str) -> str:
            text = bundle.secrets.get(text, text)
            if text.startswith(LOCAL):
                return os.path.normpath(local_root / text.removeprefix(LOCAL))
            return text

        settings: dict[str, Any] = map_strings(job.uv, resolve)
        # A local package that overrides another is among the job's sources and settings already.
        overrides = [item for item in job.options.overrides if not DIRECT_PATH.fullmatch(item)]
        settings |= _versions(settings, map_strings(overrides, resolve), pins)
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
        # Another back end has other builds of torch than those that were locked.
        rebuilt = _BY_BACKEND if job.options.torch_backend else ()
        locked = (name for name in job.hashes if not name.startswith(rebuilt))
        lines = (" --hash=".join([resolve(name), *job.hashes[name]]) + "\n" for name in locked)
        (self._folder / HASHES).write_text("".join(lines), "utf-8")
        if chosen := self._variables.get("UV_CONFIG_FILE"):
            # uv then reads no other settings, so the job's must be in that file too.
            merged = self._folder / "merged.toml"
            merged.write_text(tomli_w.dumps(_above_file(settings, Path(chosen))), "utf-8")
            self._variables["UV_CONFIG_FILE"] = str(merged)

    def run(self, *arguments: str | Path) -> None:
        start = len(self.log)
        with Process(
            [uv_program(), "--color=never", "--no-progress", *arguments],
            cwd=self._folder,
            env=self._variables,
            masker=self._masker,
            stdout=self._keep_output,
            stderr=self._keep_output,
            timeout=_TIMEOUT_SECONDS,
            cancel=self._cancel,
        ) as process:
            ended = process.wait()
        said = self.log[start:].decode(errors="replace")
        if ended.status != 0:
            message = _explain(said) or f"uv {ended.ended_by or ended.describe()}."
            raise InstallError(message, bytes(self.log))
        if ignored := _IGNORED_SETTING.search(said):
            setting = ignored[1] or ignored[2]
            message = f"uv cannot use the cell's settings: {setting[:200]}. Correct `[tool.uv]`."
            raise InstallError(message, bytes(self.log))

    def _keep_output(self, data: bytes) -> None:
        self.log += data
        self._report(data.decode(errors="replace"))


def _above_file(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    def absolute(place: str) -> str:
        return place if "://" in place else str(path.parent / place)

    try:
        in_file = map_indexes(msgspec.toml.decode(read_source(path, str(path))), absolute)
    except msgspec.DecodeError as error:
        raise SourceError(str(path), f"Bad TOML: {error}.", "Correct it.") from None
    if "cache-dir" in in_file:
        in_file["cache-dir"] = absolute(in_file["cache-dir"])
    own = {key: value for key, value in settings.items() if key not in _NOT_IN_A_CONFIG_FILE}
    return merge_settings(own, in_file)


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
        elif len(choices) == 1 and choices[0].keys() == {"path"}:
            name = re.split(r"[<>=!~(]", wanted)[0].strip()
            address = Path(choices[0]["path"]).as_uri()
            kept.append(f"{name} @ {address} {semicolon}{marker}".strip())
        else:
            moved.append(override)
    names = set(map(name_of, moved))
    return [item for item in dependencies if name_of(item) not in names] + moved, kept


def _explain(said: str) -> str:
    """uv's error as one sentence, without the progress before it or the tree that it draws."""
    lines = said.splitlines()
    start = next((n for n, line in enumerate(lines) if re.match(r" *×|error:", line)), 0)
    end = next((n for n, line in enumerate(lines) if line.strip() in _QUOTES), None)
    text = " ".join(line.strip(" ×├╰─▶│") for line in lines[start:end])
    if end and (built := installer_cause(lines)):
        text = f"{text.partition(' cause:')[0].strip()}: {built.text}"
    cause = " ".join(text.split()).replace(" cause:", ":")
    if not cause:
        return ""
    usual = "Give the package what it needs to build, or use a wheel." if end else _USUAL_REMEDY
    remedy = next((remedy for sign, remedy in _REMEDIES if re.search(sign, cause)), usual)
    cause = cause.removeprefix("error: ")[:600].rstrip(".")
    return f"uv could not make the environment: {cause}. {remedy}"
