"""What the driver and a worker say to each other. Both run this very code, so pickles serve.

    driver                            worker
    DescribeRequest              ──►
                                 ◄──  NodeDescription
    JobRequest, then each input  ──►
                                 ◄──  ProgressMessage…, JobFinished, then each file
    MatchRequest, then each input ─►
                                 ◄──  ProgressMessage…, LaunchFinished
    ANOTHER_LAUNCH or NO_LAUNCH  ──►  (and so on, for each launch)
                                 ◄──  MatchFinished

A file is pieces of bytes and then an empty one. `WorkerFailed` may come in place of any reply.
"""

import pickle
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from site_builder import limits
from site_builder.model.job import Bundle, Content
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.support.masking import Masker

# Bare bytes, for a thread that reads without a buffer: Python cannot exit while one is in use.
ANOTHER_LAUNCH, NO_LAUNCH = b"y", b"n"


class NodeFailure(Exception):
    """A node, or our worker on it, failed. That is no fault of the cell."""


class WorkerEnded(NodeFailure):
    """It stopped reading. What it said before that tells why."""


class DescribeRequest(NamedTuple):
    conditions: list[str]


class NodeDescription(NamedTuple):
    machine: Machine
    conditions: dict[str, str]


class JobRequest(NamedTuple):
    bundle: Bundle
    """Without its contents."""
    inputs: dict[str, str]
    """The digests of the files that follow, each with a name to call it by."""
    machine: Machine
    """What the worker should find that it runs on."""


class MatchRequest(NamedTuple):
    """As `JobRequest`. A file that several contenders read is sent once."""

    due: DueMatch
    inputs: dict[str, str]
    machine: Machine


class ProgressMessage(NamedTuple):
    channel: str
    text: str


class JobFinished(NamedTuple):
    run: bytes | None
    """A `run.json`. Its files follow in its order, but for the private ones."""


class LaunchFinished(NamedTuple):
    match: Match
    """So far. A node has no statistics, so the driver says whether that is enough."""


class MatchFinished(NamedTuple):
    match: Match


class WorkerFailed(NamedTuple):
    reason: str


class Wire:
    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            self._writer.write(pickle.dumps(message))

    def answer(self, wants_launch: bool) -> None:
        self._writer.write(ANOTHER_LAUNCH if wants_launch else NO_LAUNCH)
        self.flush()

    def flush(self) -> None:
        self._writer.flush()

    def receive(self) -> Any:
        message = pickle.load(self._reader)
        if isinstance(message, WorkerFailed):
            raise NodeFailure(message.reason)
        return message

    def send_file(self, content: Content) -> None:
        for piece in _pieces(content):
            self.send(piece)
        self.send(b"")

    def receive_file(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            while piece := self.receive():
                file.write(piece)


def mask_dropouts(match: Match, masker: Masker) -> Match:
    """They hold all that a match keeps of its contenders' words. Each side masks its secrets."""
    dropouts = (
        replace(dropout, reason=masker.mask(dropout.reason), log=masker.mask(dropout.log))
        for dropout in match.dropouts
    )
    return replace(match, dropouts=tuple(dropouts))


def _pieces(content: Content) -> Iterator[bytes]:
    """A file that has gone is sent empty: its digest then tells the receiver."""
    if isinstance(content, bytes):
        if content:
            yield content
    elif content.is_file():
        with content.open("rb") as file:
            while piece := file.read(limits.MB):
                yield piece
