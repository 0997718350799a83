"""The driver's side of one job: sending it, and filling the draft with what comes back."""

import contextlib
import os
from pathlib import Path

import msgspec

from site_builder.errors import SourceError
from site_builder.execute.artifacts import WITHHELD, copy_masked, is_text
from site_builder.execute.interface import ReportProgress
from site_builder.execute.ray.wire import JobFinished, JobRequest, NodeFailure, Wire, WorkerEnded
from site_builder.model.job import Bundle
from site_builder.model.machine import Machine
from site_builder.model.run import ARTIFACTS, Run
from site_builder.store import decode_run, describe_file
from site_builder.support.files import below
from site_builder.support.masking import Masker


def send_job(wire: Wire, bundle: Bundle, machine: Machine) -> None:
    names = {file.digest: name.rpartition("/")[2] for name, file in bundle.job.files().items()}
    with contextlib.suppress(WorkerEnded):
        wire.send(JobRequest(msgspec.structs.replace(bundle, contents={}), names, machine))
        for digest in names:
            wire.send_file(bundle.contents[digest])
        wire.flush()


def receive_run(wire: Wire, bundle: Bundle, draft: Path, report: ReportProgress) -> Run | None:
    """The worker has masked the node's secrets. This machine's may have been in the job's files."""
    masker = Masker()
    message = wire.receive()
    while not isinstance(message, JobFinished):
        report(message.channel, masker.mask(message.text))
        message = wire.receive()
    if message.run is None:
        return None
    run = _checked(message.run, bundle)
    for name, file in run.files.items():
        if not file.private:
            wire.receive_file(below(draft, name))
            if describe_file(draft / name) != file:
                raise NodeFailure(f"`{name}` was damaged on its way back")
    return msgspec.structs.replace(_masked(run, draft, masker), job=bundle.job)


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
    masked = masker.mask_value(msgspec.structs.replace(run, warnings=tuple(warnings)), Run)
    return msgspec.structs.replace(masked, files=files, results=results)
