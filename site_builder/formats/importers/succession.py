"""How an imported run stands to those on its page: as a copy, a later result, or neither."""

import math
from collections.abc import Callable, Iterable, Sequence

from site_builder.model.record import Record
from site_builder.model.run import Run, moment_of
from site_builder.support.digests import digest_value, short_digest

Reader = Callable[[Run], Sequence[Record]]

_DROPPED_SECONDS = 60
_ROUNDING = 1e-5
"""A spreadsheet saves a time to the minute, and a number to about ten characters."""
_PLACE_TAGS = ("module", "test")


def subject_of(record: Record) -> str:
    """What it measured."""
    r = record
    return digest_value([r.op, r.op_digest, r.pass_, r.impl, r.wl, r.env.threads])


def copy_of(run: Run, others: Iterable[Run], read: Reader) -> Run | None:
    """The run that has the same times from the same minute, if there is one."""
    ours = _by_subject(read(run))
    for other in others:
        if abs(moment_of(other) - moment_of(run)) < _DROPPED_SECONDS:
            theirs = _by_subject(read(other))
            same = ours.keys() == theirs.keys() and _covers(ours, theirs)
            times = [(_time(ours[key]), _time(theirs[key])) for key in ours] if same else []
            if any(time for time, _ in times) and all(_close(*pair) for pair in times):
                return other
    return None


def reads_alike(records: Sequence[Record], held: Sequence[Record]) -> bool:
    """Whether two readings of one source agree, but for the names that its file's name gives."""

    def facts(record: Record) -> str:
        has_interval = bool(record.lat_ms and record.lat_ms.ci95)
        return digest_value([record.wl, record.pass_, record.status, record.timer, has_interval])

    def ordered(found: Sequence[Record]) -> list[Record]:
        return sorted(found, key=lambda record: (facts(record), _time(record)))

    return len(records) == len(held) and all(
        facts(new) == facts(old)
        and _close(_time(new), _time(old))
        and (new.peak_bytes is None or _close(new.peak_bytes, old.peak_bytes or 0))
        for new, old in zip(ordered(records), ordered(held), strict=True)
    )


def cell_of(run: Run, others: Sequence[Run], read: Reader) -> str:
    """Two runs share a history if the later measures all that the earlier did."""
    ours = _by_subject(read(run))
    newest = {other.cell: other for other in sorted(others, key=lambda other: other.started)}
    for cell, other in newest.items():
        theirs = _by_subject(read(other))
        later, earlier = (ours, theirs) if other.started < run.started else (theirs, ours)
        if other.started != run.started and _covers(later, earlier):
            return cell
    return f"{run.cell}-{short_digest(run.id)}" if run.cell in newest else run.cell


def _by_subject(records: Iterable[Record]) -> dict[str, Record]:
    return {subject_of(record): record for record in records}


def _covers(later: dict[str, Record], earlier: dict[str, Record]) -> bool:
    """Tests of one name in two modules are not the same. Older imports do not name the module."""
    return earlier.keys() <= later.keys() and all(
        later[key].tags.get(tag, record.tags[tag]) == record.tags[tag]
        for key, record in earlier.items()
        for tag in _PLACE_TAGS
        if tag in record.tags
    )


def _time(record: Record) -> float:
    return record.lat_ms.value if record.lat_ms else 0.0


def _close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_ROUNDING)
