"""A run's conditions: what it depended on beyond its job and its machine, by `kind:subject`.

    env:NAME          A hash of the variable's value
    env:PREFIX*       The names of the variables that are set
    absent:NAMES      Which of these variables and prefixes are set. None was during the run
    secret:NAME       Only whether the variable is set
    file:PATH         A hash of a file, or of a package's folder
    library:PATH      The same, for a file that came with the system or a toolkit
    listing:PATH      A hash of the names in a folder
    hub:REPOSITORY    The commits that it took from the Hugging Face Hub
    compiler:COMMAND  Its version
    python:RANGE      The version that uv chose
    system            A hash of the Python and the packages of `--system-env`

`diff` asks a machine two more in the same way, and no run has them:

    installed:SUBJECT  Whether the Python of `--system-env` has this package, folder or file
    leads:NAME=FOLDER  Whether the variable holds a path in the folder

A path starts at the project's root, unless it starts with `/` or `~`.
"""

import os
import re
from collections.abc import Mapping

SET = "set"
UNSET = "unset"
"""The value for a variable or a file that is not there."""
PATH_KINDS = ("file", "library", "listing")
_HIDDEN_FOLDER = re.compile(r"^/\*\*\*masked\*\*\*/\w+/")


def present(conditions: Mapping[str, str]) -> dict[str, str]:
    """These tell runs apart. What a library seeks in vain varies with the state of its cache."""
    return {name: value for name, value in conditions.items() if value != UNSET}


def packed(conditions: Mapping[str, str]) -> dict[str, str]:
    """Torch alone looks for over a hundred variables, so those that are not set share one name."""
    variables = of_kind("env", conditions)
    absent = {name for name in variables if variables[name] == UNSET and " " not in name}
    kept = {n: value for n, value in conditions.items() if n.removeprefix("env:") not in absent}
    return kept | {f"absent:{' '.join(sorted(absent))}": UNSET} if absent else kept


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[tuple[str, str]]:
    """The kind and subject of each that both have, with another value. A prefix gives its names."""
    old, new = _unpacked(old), _unpacked(new)
    found = set()
    for name in (name for name in old.keys() & new.keys() if old[name] != new[name]):
        kind, _, subject = name.partition(":")
        if kind == "absent" or (kind == "env" and subject.endswith("*")):
            names = {*old[name].split()} ^ {*new[name].split()}
            found |= {("env", each) for each in names - {UNSET} or {subject}}
        else:
            found.add(("env" if kind == "secret" else kind, _HIDDEN_FOLDER.sub("…/", subject)))
    return sorted(found)


def _unpacked(conditions: Mapping[str, str]) -> dict[str, str]:
    lists = (names for names, value in of_kind("absent", conditions).items() if value == UNSET)
    return {f"env:{name}": UNSET for names in lists for name in names.split()} | dict(conditions)


def of_kind(kind: str, conditions: Mapping[str, str]) -> dict[str, str]:
    """By subject."""
    named = ((name.partition(":"), value) for name, value in conditions.items())
    return {subject: value for (own, _, subject), value in named if own == kind}


def located(conditions: Mapping[str, str], root: str) -> dict[str, str]:
    """Those that a machine can look up, under the names by which it does."""
    found = {}
    for name, value in conditions.items():
        kind, _, path = name.partition(":")
        if kind in PATH_KINDS and is_in_project(path):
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
        is_inside = root and kind in PATH_KINDS and f"{path}/".startswith(f"{root}/")
        found[f"{kind}:{os.path.relpath(path, root)}" if is_inside else name] = value
    return dict(sorted(found.items()))
