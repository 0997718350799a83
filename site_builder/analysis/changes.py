"""What differs between two runs, besides their results."""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal

import msgspec

from site_builder.model.conditions import differences, of_kind
from site_builder.model.job import HARNESS, Job, contents
from site_builder.model.run import Run

ChangeKind = Literal[
    "code", "packages", "driver", "hardware", "python", "compiler", "variables", "options", "cohort"
]
_EDITS: dict[str, ChangeKind] = {
    "file": "code",
    "listing": "code",
    "hub": "packages",
    "env": "variables",
}
"""The kinds of condition that the project's author changes. The others are the machine's."""


class Change(msgspec.Struct, frozen=True):
    kind: ChangeKind
    name: str
    before: str = ""
    after: str = ""
    """Both are empty where only a digest tells the two apart."""


def changes_between(before: Run, after: Run) -> tuple[Change, ...]:
    def of(kind: ChangeKind, read: Callable[[Run], Mapping[str, object]]) -> Iterator[Change]:
        return _differing(kind, read(before), read(after))

    changed = differences(before.conditions, after.conditions)
    return (
        *_code(before.job, after.job),
        *of("hardware", _hardware),
        *of("driver", lambda run: {"driver": run.machine.driver}),
        *of("variables", lambda run: run.machine.variables),
        *(Change(_EDITS[kind], subject) for kind, subject in changed if kind in _EDITS),
        *of("python", _python),
        *of("compiler", lambda run: of_kind("compiler", run.conditions)),
        *([Change("compiler", "the system's libraries")] if "library" in dict(changed) else ()),
        *of("packages", lambda run: run.packages),
    )


def is_edited(before: Run, after: Run) -> bool:
    """Whether the project changed between the two, and not just the machine or the builder."""
    edits = (change for change in _code(before.job, after.job) if change.kind != "options")
    if any(change.name != HARNESS for change in edits):
        return True
    differs = any(kind in _EDITS for kind, _ in differences(before.conditions, after.conditions))
    return before.machine == after.machine and (differs or before.packages != after.packages)


def environment_facts(run: Run) -> dict[str, str]:
    """All that is recorded of where and how it ran, its packages aside."""
    machine = run.machine
    facts = _hardware(run) | {"driver": machine.driver} | _python(run) | machine.variables
    facts |= of_kind("compiler", run.conditions) | (_options(run.job) if run.job else {})
    return {name: value for name, value in facts.items() if value}


def _code(old: Job | None, new: Job | None) -> Iterator[Change]:
    if not old or not new or old is new:
        return
    if old.code_digest != new.code_digest:
        yield Change("code", new.script)
    named = old.shown_files().keys() | new.shown_files().keys()
    for change in _differing("code", _inputs(old, named), _inputs(new, named)):
        yield Change("code", change.name)
    if sorted(old.dependencies) != sorted(new.dependencies) or old.uv != new.uv:
        yield Change("packages", "declared dependencies")
    yield from _differing("options", _options(old), _options(new))


def _inputs(job: Job, named: set[str]) -> dict[str, object]:
    """A package counts by those of its files that are not `named` on their own."""
    found: dict[str, object] = {p: job.inputs[p].digest for p in named & job.inputs.keys()}
    for source in job.local_sources:
        code = {} if source.protocol else source.code
        for name in [name for name in code if source.place(name) in named]:
            found[source.place(name)] = code.pop(name)
        found[source.name or source.path] = source.protocol or code
    return found | {f"{need.page}:{need.cell}": contents(need.artifacts) for need in job.needs}


def _options(job: Job) -> dict[str, str]:
    options = job.options
    return {
        "--device": options.device,
        "--override": ", ".join(options.overrides),
        "--torch-backend": options.torch_backend,
        "--system-env": "on" if options.system_env else "",
    }


def _hardware(run: Run) -> dict[str, str]:
    machine = run.machine
    return {
        "GPU": ", ".join(f"{gpu.name} {gpu.memory}".strip() for gpu in machine.gpus),
        "CPU": machine.cpu,
        "cores": str(machine.cores or ""),
        "CPU quota": f"{machine.quota:g}" if machine.quota else "",
        "system": f"{machine.platform} {machine.arch}".strip(),
    }


def _python(run: Run) -> dict[str, str]:
    return {"Python": run.python or run.machine.python}


def _differing(
    kind: ChangeKind, old: Mapping[str, object], new: Mapping[str, object]
) -> Iterator[Change]:
    for name in sorted(old.keys() | new.keys()):
        if old.get(name, "") != new.get(name, ""):
            yield Change(kind, name, str(old.get(name, "")), str(new.get(name, "")))
