"""The build's side of one job or of some matches: sending them, and checking what comes back."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.execute.artifacts import WITHHELD, copy_masked, is_text
from site_builder.execute.interface import Observer, ReportProgress, WantsLaunch
from site_builder.execute.remote import wire as said
from site_builder.execute.remote.wire import NodeFailure, Wire
from site_builder.model.job import Bundle
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import ARTIFACTS, TEXT_FILES, Run
from site_builder.store import decode_run, describe_file
from site_builder.store.match_file import decode_match, encode_match
from site_builder.support.files import below
from site_builder.support.masking import Masker


def send_work(wire: Wire, work: said.Work) -> None:
    """A file that several contenders read is sent once, and only if the machine lacks it."""
    contents, inputs = {}, {}
    for bundle in work.bundles:
        for name, file in bundle.job.files().items():
            content = contents[file.digest] = bundle.contents[file.digest]
            if file.private or file.digest not in inputs:
                in_memory = isinstance(content, bytes)
                inputs[file.digest] = said.Input(Path(name).name, file.private, in_memory)
    for digest in wire.ask(replace(work.with_contents({}), inputs=inputs), said.Lacking).digests:
        wire.send_file(contents.pop(digest, b""))


def receive_matches(
    wire: Wire, due: Sequence[DueMatch], wants_launch: WantsLaunch, observer: Observer
) -> Iterator[tuple[DueMatch, Match]]:
    masker, playing = Masker(), dict(enumerate(due))
    while playing:
        news = wire.receive(said.MatchNews)
        if (match := playing.get(news.number)) is None:
            raise NodeFailure("its match was refused: it was not asked for")
        if news.event == "started":
            observer.match_started(match)
        elif news.match is None:
            observer.match_stage(match, masker.mask(news.text))
        elif news.event == "launched":
            wire.send(said.Answer(wants_launch(match, _checked_match(news.match, match))))
        else:
            played = _checked_match(said.mask_dropouts(news.match, masker), match)
            yield playing.pop(news.number), played


def _checked_match(match: Match, due: DueMatch) -> Match:
    """Who played, and where, is for this side to say."""
    known = replace(match, op=due.op, pass_=due.pass_, machine=due.machine)
    try:
        match_id, data = encode_match(replace(known, contenders=due.contenders))
        played = decode_match(data, match_id, "its match", "")
    except (SourceError, ValueError, OverflowError) as error:
        raise NodeFailure(f"its match was refused: {str(error).rstrip('.')}") from None
    if any(dropout.contender >= len(due.jobs) for dropout in played.dropouts):
        raise NodeFailure("its match was refused: a baseline cannot drop out")
    return played


def receive_run(wire: Wire, bundle: Bundle, draft: Path, report: ReportProgress) -> Run | None:
    """The worker has masked its machine's secrets. This one's may have been in the job's files."""
    masker = Masker()
    while not isinstance(message := wire.receive(said.Progress, said.RunEnded), said.RunEnded):
        assert isinstance(message, said.Progress)
        report(message.channel, masker.mask(message.text))
    if message.run is None:
        if bundle.unless_packages is None:
            raise NodeFailure("it gave no run")
        return None
    run = _checked_run(message.run, bundle)
    for name, file in run.files.items():
        if not file.private:
            wire.receive_file(below(draft, name), file.size)
            if describe_file(draft / name) != file:
                raise NodeFailure(f"`{name}` was damaged on its way back")
    return replace(_masked(run, draft, masker), job=bundle.job, origin=None)


def _checked_run(data: bytes, bundle: Bundle) -> Run:
    try:
        run = decode_run(data, "its run")
    except SourceError as error:
        raise NodeFailure(f"its run was refused: {error.problem.message.rstrip('.')}") from None
    public = {name: file.size for name, file in run.files.items() if not file.private}
    if run.key != bundle.job.key:
        raise NodeFailure("its run was of another cell")
    if {name for name in public if not name.startswith(ARTIFACTS)} != set(TEXT_FILES):
        raise NodeFailure("its run was refused: it lists the wrong files")
    if len(public) > limits.RUN_FILES or sum(map(abs, public.values())) > limits.RUN_BYTES:
        raise NodeFailure("its run was refused: it is over the limits for artifacts")
    return run


def _masked(run: Run, draft: Path, masker: Masker) -> Run:
    files, warnings = dict(run.files), list(run.warnings)
    for name, file in run.files.items():
        if file.private or not masker.file_holds_secret(draft / name):
            continue
        source = (draft / name).rename(draft / os.urandom(8).hex())
        if name.startswith(ARTIFACTS) and not is_text(source):
            files[name] = WITHHELD
            shown = name.removeprefix(ARTIFACTS)
            warnings.append(f"The artifact `{shown}` was withheld, because it holds a secret.")
        else:
            copy_masked(source, draft / name, masker)
            files[name] = describe_file(draft / name)
        source.unlink()
    results = tuple(name for name in run.results if not files[name].private)
    masked = masker.mask_value(replace(run, warnings=tuple(warnings)), Run)
    return replace(masked, files=files, results=results)
