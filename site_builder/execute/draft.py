"""What every run has, whether or not its cell started: an id, a machine and its text files."""

from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import msgspec

from site_builder.execute.machine.host import Host, home_masker
from site_builder.model.job import Bundle
from site_builder.model.run import (
    MACHINE_REPORT,
    PACKAGES,
    RUN_FORMAT,
    SCRIPT,
    STDERR,
    STDOUT,
    UV_LOG,
    Run,
)
from site_builder.store import describe_file, new_run_id, timestamp

TEXT_FILES = (SCRIPT, STDOUT, STDERR, UV_LOG, PACKAGES, MACHINE_REPORT)
try:
    BUILDER_VERSION = version("site-builder")
except PackageNotFoundError:
    BUILDER_VERSION = ""


class RunDraft:
    """A run that begins now, and the folder that takes its files."""

    def __init__(self, folder: Path, bundle: Bundle, host: Host) -> None:
        self.folder = folder
        self._job = bundle.job
        self._masker = home_masker()
        folder.mkdir(exist_ok=True)
        for name in TEXT_FILES:
            (folder / name).touch()
        (folder / SCRIPT).write_text(self._masker.renaming({}).mask(bundle.code), "utf-8")
        (folder / MACHINE_REPORT).write_text(self._masker.mask(host.report()), "utf-8")
        now = datetime.now(UTC)
        self.run = Run(
            format=RUN_FORMAT,
            id=new_run_id(now),
            page=self._job.page,
            cell=self._job.cell,
            started=timestamp(now),
            outcome="failed",
            machine=host.machine,
            builder=BUILDER_VERSION,
        )
        """All that is known before the cell starts."""

    def finish(self, run: Run) -> Run:
        """The run with its words masked, and with its job and the digests of its text files."""
        files = {name: describe_file(self.folder / name) for name in TEXT_FILES}
        masked = self._masker.mask_value(run, Run)
        return msgspec.structs.replace(masked, job=self._job, files=files | run.files)

    def fail(self, reason: str, uv_log: bytes = b"") -> Run:
        """The run of a cell that could not be started."""
        (self.folder / UV_LOG).write_bytes(uv_log)
        return self.finish(msgspec.structs.replace(self.run, reason=reason))
