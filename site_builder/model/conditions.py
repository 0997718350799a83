"""A run's conditions: what it depended on beyond its job and its machine, by `kind:subject`.

    env:NAME          A hash of the variable's value
    env:PREFIX*       The names of the variables that are set
    secret:NAME       Only whether the variable is set
    file:PATH         A hash of a file, or of a package's folder
    library:PATH      The same, for a file that came with the system or a toolkit
    listing:PATH      A hash of the names in a folder
    hub:REPOSITORY    The commits that it took from the Hugging Face Hub
    compiler:COMMAND  Its version
    python:RANGE      The version that uv chose
    system            A hash of the Python and the packages of `--system-env`

A path starts at the project's root, unless it starts with `/` or `~`.
"""

import os
from collections.abc import Mapping

UNSET = "unset"
"""The value for a variable or a file that is not there."""
_PATH_KINDS = ("file", "library", "listing")


def present(conditions: Mapping[str, str]) -> dict[str, str]:
    """These tell runs apart. What a library seeks in vain varies with the state of its cache."""
    return {name: value for name, value in conditions.items() if value != UNSET}


def of_kind(kind: str, conditions: Mapping[str, str]) -> dict[str, str]:
    """By subject."""
    named = ((name.partition(":"), value) for name, value in conditions.items())
    return {subject: value for (own, _, subject), value in named if own == kind}


def located(conditions: Mapping[str, str], root: str) -> dict[str, str]:
    """Those that a machine can look up, under the names by which it does."""
    found = {}
    for name, value in conditions.items():
        kind, _, path = name.partition(":")
        if kind in _PATH_KINDS and is_in_project(path):
            found[f"{kind}:{os.path.normpath(f'{root}/{path}')}"] = value
        elif kind != "hub":
            found[name] = value
    return found


def is_in_project(path: str) -> bool:
    return not path.startswith(("/", "~/"))


def portable(conditions: Mapping[str, str], root: str) -> dict[str, str]:
    """Under the names by which they are stored, so that they move with the project."""
    found = {}
    for name, value in conditions.items():
        kind, _, path = name.partition(":")
        is_inside = root and kind in _PATH_KINDS and f"{path}/".startswith(f"{root}/")
        found[f"{kind}:{os.path.relpath(path, root)}" if is_inside else name] = value
    return dict(sorted(found.items()))
