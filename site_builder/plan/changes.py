"""Saying what differs between a run and the present, in the words that `status` prints."""

from collections.abc import Iterator, Mapping

from site_builder.model.job import Job, contents
from site_builder.model.machine import Machine

_MOST_NAMED = 3
_OPTIONS = {
    "overrides": "--override",
    "device": "--device",
    "torch_backend": "--torch-backend",
    "system_env": "--system-env",
}
_CONDITIONS = {
    "env": "{} changed",
    "compiler": "the compiler {} changed",
    "python": "the Python that satisfies {} changed",
    "system": "the system's Python or its packages changed",
}


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _changed(names: list[str]) -> Iterator[str]:
    if names:
        more = len(names) - _MOST_NAMED
        yield (
            ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "") + " changed"
        )


def _own_files(job: Job) -> dict[str, str]:
    found = contents(job.inputs)
    for source in job.local_sources:
        if not source.protocol:
            found |= {
                f"{source.path}/{n}".removesuffix("/."): f.digest for n, f in source.files.items()
            }
    return found


def source_changes(old: Job, new: Job) -> Iterator[str]:
    if old.code_digest != new.code_digest:
        yield "the code changed"
    yield from _changed(_differing(_own_files(old), _own_files(new)))
    if _declared(old) != _declared(new):
        yield "the dependencies changed"
    elif [s.protocol for s in old.local_sources] != [s.protocol for s in new.local_sources]:
        yield "the harness's protocol changed"
    for name in ("outputs", "env"):
        if sorted(getattr(old.settings, name)) != sorted(getattr(new.settings, name)):
            yield f"`{name}` changed"
    if old.pins_cpu != new.pins_cpu:
        yield "`devices` changed"


def _declared(job: Job) -> object:
    return job.requires_python, sorted(job.dependencies), job.uv


def job_changes(old: Job, new: Job) -> Iterator[str]:
    yield from source_changes(old, new)
    before, after = (
        {f"{n.page}:{n.cell}": contents(n.artifacts) for n in j.needs} for j in (old, new)
    )
    yield from (f"the artifacts of {text}" for text in _changed(_differing(before, after)))
    options = _OPTIONS.items()
    yield from _changed(
        [f for n, f in options if getattr(old.options, n) != getattr(new.options, n)]
    )


def machine_changes(old: Machine, new: Machine) -> Iterator[str]:
    if old.hardware != new.hardware:
        yield f"the hardware changed (it was {old.label})"
    if old.driver != new.driver:
        yield f"the driver changed from {old.driver or 'none'} to {new.driver or 'none'}"
    if old.python != new.python:
        yield f"Python changed from {old.python} to {new.python}"
    yield from _changed(_differing(old.variables, new.variables))


def condition_changes(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    for name in _differing(old, new):
        kind, _, subject = name.partition(":")
        yield _CONDITIONS.get(kind, "{} changed").format(subject or kind)
