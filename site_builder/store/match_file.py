"""A match's file. Its name holds part of its digest, so a change to it is noticed."""

from datetime import datetime

import msgspec

from site_builder.errors import SourceError
from site_builder.model.match import MATCH_FORMAT, Match
from site_builder.store.run_file import Versioned, new_run_id
from site_builder.support.digests import digest_bytes

_PASSED_OVER = "The match was passed over. Delete the file, and the next build plays it again."


def encode_match(match: Match) -> tuple[str, bytes]:
    """Its id, and its bytes."""
    data = msgspec.json.encode(msgspec.structs.replace(match, id="")) + b"\n"
    return _id_of(match, data), data


def decode_match(data: bytes, match_id: str, shown: str) -> Match:
    """Read a match from anywhere, refusing a newer format and any damage."""
    try:
        version = msgspec.json.decode(data, type=Versioned).format
        if version > MATCH_FORMAT:
            message = f"The match has format {version}; this version reads up to {MATCH_FORMAT}."
            raise SourceError(shown, message, "It was passed over. Upgrade site-builder.")
        match = msgspec.json.decode(data, type=Match)
        true_id = _id_of(match, data)
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
        raise SourceError(shown, f"It is damaged: {error}.", _PASSED_OVER) from None
    if true_id != match_id:
        raise SourceError(shown, "It was changed or renamed.", _PASSED_OVER)
    if not _named_contenders(match) <= set(range(len(match.contenders))):
        raise SourceError(shown, "It has times of a contender that it does not list.", _PASSED_OVER)
    return msgspec.structs.replace(match, id=match_id)


def _id_of(match: Match, data: bytes) -> str:
    return new_run_id(datetime.fromisoformat(match.started), digest_bytes(data))


def _named_contenders(match: Match) -> set[int]:
    named = {dropout.contender for dropout in match.dropouts}
    for launch in match.launches:
        for heat in launch:
            named.update(*heat.rounds, *heat.retaken)
    return named
