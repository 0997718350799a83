"""A match's file. Its name holds part of its digest, so a change to it is noticed."""

from collections import Counter
from datetime import datetime
from pathlib import Path

import msgspec

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.model.match import MATCH_FORMAT, Heat, Launch, Match
from site_builder.store.run_file import check_format, new_run_id, timestamp
from site_builder.support.digests import digest_bytes

_PASSED_OVER = "The match was passed over. Restore the file, or delete it."
_LONGEST_SECONDS = 1e9


def encode_match(match: Match) -> tuple[str, bytes]:
    """Its id, and its bytes."""
    data = msgspec.json.encode(msgspec.structs.replace(match, id="")) + b"\n"
    return _id_of(match, data), data


def read_match(path: Path, shown: str) -> Match:
    try:
        # Opening a pipe or a device would wait for ever.
        if not path.is_file():
            raise SourceError(shown, "It is not a file.", _PASSED_OVER)
        if path.stat().st_size > limits.MATCH_BYTES:
            message = f"It is over the limit of {limits.megabytes(limits.MATCH_BYTES)}."
            raise SourceError(shown, message, _PASSED_OVER)
        data = path.read_bytes()
    except OSError as error:
        raise SourceError(shown, f"It cannot be read: {error.strerror}.", _PASSED_OVER) from None
    return decode_match(data, path.stem, shown)


def decode_match(data: bytes, match_id: str, shown: str, remedy: str = _PASSED_OVER) -> Match:
    """Read a match from anywhere, refusing a newer format, damage, and what no referee writes."""
    try:
        check_format(data, MATCH_FORMAT, "match", shown)
        match = msgspec.json.decode(data, type=Match)
        true_id = _id_of(match, data)
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
        raise SourceError(shown, f"It is damaged: {error}.", remedy) from None
    if true_id != match_id:
        raise SourceError(shown, "It was changed or renamed.", remedy)
    if flaw := _excess(match) or _flaw(match):
        raise SourceError(shown, flaw, remedy)
    return msgspec.structs.replace(match, id=match_id)


def _id_of(match: Match, data: bytes) -> str:
    return new_run_id(datetime.fromisoformat(match.started), digest_bytes(data))


def _excess(match: Match) -> str:
    workloads = {heat.workload for launch in match.launches for heat in launch}
    for noun, amount, most in (
        ("launches", len(match.launches), limits.MATCH_LAUNCHES),
        ("contenders", len(match.contenders), limits.MATCH_CONTENDERS),
        ("workloads", len(workloads), limits.MATCH_WORKLOADS),
    ):
        if amount > most:
            return f"It has {amount:,} {noun}, over the limit of {most:,}."
    return ""


def _flaw(match: Match) -> str:
    roles = Counter(contender.role for contender in match.contenders)
    timed = {number for launch in match.launches for heat in launch for number in _players(heat)}
    named = timed | {dropout.contender for dropout in match.dropouts}
    # Matches are put in order by this text.
    if match.started != timestamp(datetime.fromisoformat(match.started)):
        return "Its start is not a time in UTC, to the microsecond."
    if not 0 <= match.duration <= _LONGEST_SECONDS:
        return f"It cannot have taken {match.duration:g} seconds."
    if not roles["current"] or len(match.contenders) < 2:
        return "It lacks a current contender, or anyone for it to play."
    if roles["baseline"] > 1 or len(set(match.contenders)) < len(match.contenders):
        return "It lists a contender twice."
    if not named <= set(range(len(match.contenders))):
        return "It has times of a contender that it does not list."
    if not named:
        return "It has no times, and no contender that dropped out."
    if any(map(_has_several_anchors, match.launches)):
        return "Several contenders played one workload twice in a launch, as only an anchor does."
    return ""


def _players(heat: Heat) -> set[int]:
    return {number for turns in (*heat.rounds, *heat.retaken) for number in turns}


def _has_several_anchors(launch: Launch) -> bool:
    """Scaling heats along a chain of anchors could take a time beyond any float."""
    heats = Counter((heat.workload, number) for heat in launch for number in _players(heat))
    anchors = Counter(workload for (workload, _), played in heats.items() if played > 1)
    return any(amount > 1 for amount in anchors.values())
