"""What a build and a worker say to each other, as typed MessagePack. Neither runs what it reads.

    build                        worker
    Describe                ──►
                            ◄──  Description
    Hold                    ──►
                            ◄──  Answer
    Work                    ──►
                            ◄──  Lacking
    each file that it lacks ──►
                            ◄──  Progress…, then RunEnded and each of the run's files
                            ◄──  or MatchNews…, with an Answer to each `launched`
                            ◄──  Answer, once it has cleaned up

A file is `Piece`s, of which the last is empty. `Failed` may come in place of any reply.
"""

import contextlib
import io
import socket
import threading
from pathlib import Path
from typing import Literal, TypeVar, Union

import msgspec
from msgspec.structs import replace

from site_builder import limits
from site_builder.model.job import Bundle, Content, Digest
from site_builder.model.machine import Machine
from site_builder.model.match import Dropout, DueMatch, Match
from site_builder.support.locks import Cancelled
from site_builder.support.masking import Masker

POLL_SECONDS = 0.2
Event = Literal["started", "stage", "launched", "ended"]


class NodeFailure(Exception):
    """A machine, or our worker on it, failed. That is no fault of the cell."""


class Input(msgspec.Struct):
    name: str
    private: bool
    in_memory: bool


class Message(msgspec.Struct, tag=True):
    pass


class Describe(Message):
    conditions: list[str]
    variables: dict[str, bytes]


class Description(Message):
    machine: Machine
    conditions: dict[str, str]


class Hold(Message):
    """Try for the machine's lock, and keep it until the next `Work` ends."""

    shared: bool


class Answer(Message):
    yes: bool


class Work(Message):
    """One job, or matches to play in rotation."""

    bundle: Bundle | None = None
    matches: tuple[DueMatch, ...] = ()
    inputs: dict[Digest, Input] = {}
    variables: dict[str, bytes] = {}
    """Each is for the cells that declare it."""
    card: dict[str, str] = {}
    """The variable that chooses one card, if it is to see only one."""
    expected: Machine | None = None
    """What it must find when it looks at its machine again, if it is to look."""

    @property
    def bundles(self) -> list[Bundle]:
        return [self.bundle] if self.bundle else [j.bundle for m in self.matches for j in m.jobs]

    def with_contents(self, contents: dict[str, Content]) -> "Work":
        def of_match(match: DueMatch) -> DueMatch:
            jobs = (replace(j, bundle=replace(j.bundle, contents=contents)) for j in match.jobs)
            return replace(match, jobs=tuple(jobs))

        bundle = self.bundle and replace(self.bundle, contents=contents)
        return replace(self, bundle=bundle, matches=tuple(map(of_match, self.matches)))


class Lacking(Message):
    digests: list[str]


class Piece(Message):
    data: bytes


class Progress(Message):
    channel: str
    text: str


class RunEnded(Message):
    run: bytes | None
    """A `run.json`. Its files follow in its order, but for the private ones."""


class MatchNews(Message):
    number: int
    event: Event
    text: str = ""
    match: Match | None = None


class Failed(Message):
    reason: str


M = TypeVar("M", bound=Message)
_DECODER = msgspec.msgpack.Decoder(Union[tuple(Message.__subclasses__())])  # noqa: UP007


class Wire:
    def __init__(self, channel: socket.socket) -> None:
        channel.settimeout(POLL_SECONDS)
        self.channel, self.cancel = channel, threading.Event()
        self._sending = threading.Lock()

    def send(self, message: Message) -> None:
        """If the other side has gone, `receive` says why."""
        data = msgspec.msgpack.encode(message)
        rest = memoryview(len(data).to_bytes(4, "big") + data)
        with self._sending, contextlib.suppress(ConnectionError):
            while rest and not self.cancel.is_set():
                with contextlib.suppress(TimeoutError):
                    rest = rest[self.channel.send(rest) :]

    def receive(self, *kinds: type[M]) -> M:
        try:
            size = int.from_bytes(self._read(4), "big")
            message = _DECODER.decode(self._read(size)) if size <= limits.MATCH_BYTES else None
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise NodeFailure(f"its answer was refused: {error}") from None
        if isinstance(message, Failed):
            raise NodeFailure(message.reason)
        if not isinstance(message, kinds):
            raise NodeFailure("its answer was refused: it was not what was asked for")
        return message

    def ask(self, question: Message, kind: type[M]) -> M:
        self.send(question)
        return self.receive(kind)

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if self.cancel.is_set():
                raise Cancelled
            try:
                piece = self.channel.recv(min(size - len(data), limits.MB))
            except TimeoutError:
                continue
            except ConnectionError:
                piece = b""
            if not piece:
                raise NodeFailure("our process on it ended")
            data += piece
        return data

    def send_file(self, content: Content) -> None:
        """A file that has gone is sent empty: its digest then tells the receiver."""
        with (
            contextlib.suppress(FileNotFoundError),
            io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file,
        ):
            while not self.cancel.is_set() and (data := file.read(limits.MB)):
                self.send(Piece(data))
        self.send(Piece(b""))

    def receive_file(self, target: Path, most: int) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            while data := self.receive(Piece).data:
                if file.tell() + len(data) > most:
                    raise NodeFailure(f"`{target.name}` was refused: it is too large")
                file.write(data)


def mask_dropouts(match: Match, masker: Masker) -> Match:
    """They hold all that a match keeps of its contenders' words. Each side masks its secrets."""
    return replace(match, dropouts=masker.mask_value(match.dropouts, tuple[Dropout, ...]))
