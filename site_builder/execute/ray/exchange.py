"""The driver's side of one job or match: sending it, and taking in what comes back."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from site_builder.errors import SourceError
from site_builder.execute.artifacts import WITHHELD, copy_masked, is_text
from site_builder.execute.interface import ReportProgress
from site_builder.execute.ray.wire import (
    JobRequest,
    LaunchFinished,
    MatchRequest,
    NodeFailure,
    ProgressMessage,
    Wire,
    WorkerEnded,
    mask_dropouts,
)
from site_builder.model.job import Bundle
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import ARTIFACTS, Run
from site_builder.store import decode_run, describe_file
from site_builder.support.files import below
from site_builder.support.masking import Masker


def send_job(wire: Wire, bundle: Bundle, machine: Machine) -> None:
    request = JobRequest(replace(bundle, contents={}), _input_names([bundle]), machine)
    _send(wire, request, [bundle])


def send_match(wire: Wire, due: DueMatch) -> None:
    bundles = [job.bundle for job in due.jobs]
    jobs = tuple(replace(job, bundle=replace(job.bundle, contents={})) for job in due.jobs)
    _send(wire, MatchRequest(replace(due, jobs=jobs), _input_names(bundles), due.machine), bundles)


def _input_names(bundles: Sequence[Bundle]) -> dict[str, str]:
    return {
        file.digest: name.rpartition("/")[2]
        for bundle in bundles
        for name, file in bundle.job.files().items()
    }


def _send(wire: Wire, request: JobRequest | MatchRequest, bundles: Sequence[Bundle]) -> None:
    contents = {digest: each for bundle in bundles for digest, each in bundle.contents.items()}
    with contextlib.suppress(WorkerEnded):
        wire.send(request)
        for digest in request.inputs:
            wire.send_file(contents[digest])
        wire.flush()


def _next_reply(wire: Wire, report: ReportProgress, masker: Masker) -> Any:
    """The worker has masked the node's secrets. This machine's may have been in the job's files."""
    while isinstance(message := wire.receive(), ProgressMessage):
        report(message.channel, masker.mask(message.text))
    return message


def receive_match(
    wire: Wire, wants_launch: Callable[[Match], bool], report: ReportProgress
) -> Match:
    masker = Masker()
    while isinstance(message := _next_reply(wire, report, masker), LaunchFinished):
        with contextlib.suppress(WorkerEnded):
            wire.answer(wants_launch(message.match))
    return mask_dropouts(message.match, masker)


def receive_run(wire: Wire, bundle: Bundle, draft: Path, report: ReportProgress) -> Run | None:
    masker = Masker()
    message = _next_reply(wire, report, masker)
    if message.run is None:
        return None
    run = _checked(message.run, bundle)
    for name, file in run.files.items():
        if not file.private:
            wire.receive_file(below(draft, name))
            if describe_file(draft / name) != file:
                raise NodeFailure(f"`{name}` was damaged on its way back")
    return replace(_masked(run, draft, masker), job=bundle.job)


def _checked(data: bytes, bundle: Bundle) -> Run:
    try:
        run = decode_run(data, "its run")
    except SourceError as error:
        raise NodeFailure(f"its run was refused: {error.problem.message.rstrip('.')}") from None
    if run.key != bundle.job.key:
        raise NodeFailure("its run was of another cell")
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
