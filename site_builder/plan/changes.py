"""Saying what differs between a run and the present, in the words that `status` prints."""

from collections.abc import Iterator, Mapping

from site_builder.model.conditions import differences
from site_builder.model.job import Job, contents
from site_builder.model.machine import Machine
from site_builder.support.text import first_few

_MOST_NAMED = 3
_OPTIONS = {
    "overrides": "--override",
    "device": "--device",
    "torch_backend": "--torch-backend",
    "system_env": "--system-env",
    "workloads": "--workload",
}
_CONDITIONS = {
    "listing": "the list of files in {} changed",
    "compiler": "the compiler {} changed",
    "python": "the Python that satisfies {} changed",
    "system": "the system's Python or its packages changed",
}


def as_sentence(reason: str) -> str:
    """Only our own first words get a capital: any other may be a path or a name."""
    if reason.startswith(("it ", "its ", "the ")):
        reason = reason[0].upper() + reason[1:]
    if reason and not reason.endswith((".", "?")):
        reason += "."
    return reason


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _say_changed(names: list[str]) -> str:
    return f"{first_few(names, _MOST_NAMED)} changed"


def source_changes(old: Job, new: Job) -> Iterator[str]:
    if old.code_digest != new.code_digest:
        yield "the code changed"
    if paths := _differing(contents(old.own_files()), contents(new.own_files())):
        yield _say_changed(paths)
    if _declared(old) != _declared(new):
        yield "the dependencies changed"
    elif [s.protocol for s in old.local_sources] != [s.protocol for s in new.local_sources]:
        yield "the harness's protocol changed"
    for name in ("outputs", "env"):
        if sorted(getattr(old.settings, name)) != sorted(getattr(new.settings, name)):
            yield f"`{name}` changed"
    if [s.name for s in old.published_sources] != [s.name for s in new.published_sources]:
        yield "`publish` changed"
    if old.pins_cpu != new.pins_cpu:
        yield "`devices` changed"


def _declared(job: Job) -> object:
    return job.requires_python, sorted(job.dependencies), job.uv, job.hashes


def job_changes(old: Job, new: Job) -> Iterator[str]:
    yield from source_changes(old, new)
    if needs := _differing(_needed_artifacts(old), _needed_artifacts(new)):
        yield f"the artifacts of {_say_changed(needs)}"
    flags = [
        flag
        for field, flag in _OPTIONS.items()
        if getattr(old.options, field) != getattr(new.options, field)
    ]
    if flags:
        yield _say_changed(flags)


def _needed_artifacts(job: Job) -> dict[str, dict[str, str]]:
    return {f"{need.page}:{need.cell}": contents(need.artifacts) for need in job.needs}


def machine_changes(old: Machine, new: Machine) -> Iterator[str]:
    if old.hardware != new.hardware:
        yield f"the hardware changed (it was {old.label})"
    if old.driver != new.driver:
        yield f"the driver changed from {old.driver or 'none'} to {new.driver or 'none'}"
    if old.python != new.python:
        yield f"Python changed from {old.python} to {new.python}"
    if variables := _differing(old.variables, new.variables):
        yield _say_changed(variables)


def condition_changes(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    found = differences(old, new)
    yield from (_CONDITIONS[kind].format(subject) for kind, subject in found if kind in _CONDITIONS)
    if names := sorted(subject or kind for kind, subject in found if kind not in _CONDITIONS):
        yield _say_changed(names)
