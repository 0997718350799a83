"""Requirement names, and the places in uv's settings that hold a path."""

import re
from collections.abc import Callable
from typing import Any

LOCAL = "{local}/"
"""In a job, this stands before the path of one of its local sources."""

DIRECT_PATH = re.compile(r"([^@;]+?)\s*@\s*(?:file:(?://)?|(?=[./]))(\S+)(.*)")
"""A requirement for a local package: its name, its path, and any marker."""

_NAME = re.compile(r"\s*([A-Za-z0-9][A-Za-z0-9._-]*)")


def name_of(requirement: str) -> str:
    """The normalised name of the distribution that a requirement asks for."""
    match = _NAME.match(requirement)
    return re.sub(r"[-_.]+", "-", match[1]).lower() if match else ""


def pinned(name: str, version: str) -> str:
    """The requirement for an entry of `Run.packages`."""
    return f"{name} {version}" if version.startswith("@") else f"{name}=={version}"


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of TOML-like data with each string value changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value


def merge_settings(own: dict[str, Any], below: dict[str, Any]) -> dict[str, Any]:
    """As uv merges its own files: lists are joined, and of other values `own` wins."""
    lists = (key for key in own if isinstance(own[key], list) and isinstance(below.get(key), list))
    return below | own | {key: own[key] + below[key] for key in lists}


def map_indexes(uv: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A copy of uv's settings with the address of each index changed."""
    changed = dict(uv)
    for key in uv.keys() & {"index-url", "extra-index-url", "find-links"}:
        changed[key] = map_strings(uv[key], change)
    if "index" in uv:
        changed["index"] = [
            {**index, "url": map_strings(index["url"], change)} if "url" in index else index
            for index in uv["index"]
        ]
    return changed
