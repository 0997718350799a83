"""A run in the making: its id, machine and text files, and then how it went, and why."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.execute.artifacts import Artifacts
from site_builder.execute.logs import last_error, last_lines, step_under_way
from site_builder.execute.machine.host import Host
from site_builder.execute.process import EndCause, Exit
from site_builder.execute.provision import PythonEnvironment
from site_builder.model import run as files
from site_builder.model.job import Bundle, Job
from site_builder.model.record import Record
from site_builder.model.requirements import name_of, pinned
from site_builder.model.run import ARTIFACTS, Outcome, Run
from site_builder.store import describe_file, new_run_id, timestamp
from site_builder.store.native_builds import read_native_build
from site_builder.store.records import read_records
from site_builder.support.causes import last_stack
from site_builder.support.masking import Masker, home_masker

try:
    BUILDER_VERSION = version("site-builder")
except PackageNotFoundError:
    BUILDER_VERSION = ""
_LIBRARY = re.compile(r"^[/<~]|-packages/|/lib/python|kernels_benchmark_tools/")
_SKIP_STATUS = 77
_MOST_WARNINGS = 20


class RunDraft:
    """A run that begins now, and the folder that takes its files."""

    def __init__(self, folder: Path, bundle: Bundle, host: Host) -> None:
        self.folder, self._bundle, self._masker = folder, bundle, home_masker()
        folder.mkdir(exist_ok=True)
        for name in files.TEXT_FILES:
            (folder / name).touch()
        (folder / files.SCRIPT).write_text(self._masker.renaming({}).mask(bundle.code), "utf-8")
        (folder / files.MACHINE_REPORT).write_text(self._masker.mask(host.report()), "utf-8")
        now = datetime.now(UTC)
        self._run = Run(
            format=files.RUN_FORMAT,
            id=new_run_id(now),
            page=bundle.job.page,
            cell=bundle.job.cell,
            started=timestamp(now),
            outcome="failed",
            machine=host.machine,
            builder=BUILDER_VERSION,
        )
        self.warnings: list[str] = []
        self.compilers: set[str] = set()
        """Those that its records name."""

    def describe(self, environment: PythonEnvironment, masker: Masker) -> None:
        packages = environment.packages
        listing = "".join(f"{pinned(name, version)}\n" for name, version in packages.items())
        (self.folder / files.PACKAGES).write_text(masker.mask(listing), "utf-8")
        (self.folder / files.UV_LOG).write_bytes(masker.mask_bytes(environment.log))
        self._run = replace(self._run, python=environment.version, packages=packages)
        if self._bundle.job.options.system_env:
            self.warnings += _unmet_requirements(self._bundle.job, environment)

    def conclude(self, ended: Exit, artifacts: Artifacts) -> None:
        folder, results, records, lost = self.folder, [], [], []
        _convert_reports(artifacts, folder, self._run.cell)
        self.warnings += artifacts.warnings
        for name in (name for name, file in artifacts.files.items() if not file.private):
            if name.endswith(".jsonl"):
                found, problems = read_records(folder / name, name.removeprefix(ARTIFACTS))
                results += [name] if found else []
                records += found
                self.warnings += map(str, problems[:_MOST_WARNINGS])
                lost += [str(problem) for problem in problems if problem.error]
            elif build := read_native_build(folder / name):
                self.compilers.update(build.compilers)
        self.compilers.update(*(record.env.compilers for record in records))
        if ended.ended_by:
            outcome, reason = "failed", _why_ended(ended.ended_by, self._bundle.timeout, folder)
        else:
            outcome, reason = _outcome(ended, artifacts.errors, records, lost, last_lines(folder))
        run = replace(self._run, outcome=outcome, reason=reason, exit_status=ended.status)
        duration = round(ended.duration, 6)
        self._run = replace(run, duration=duration, files=artifacts.files, results=tuple(results))

    def finish(self, **fields: object) -> Run:
        """The run with its words masked, and with its job and the digests of its text files."""
        run = replace(self._run, warnings=tuple(self.warnings), **fields)
        texts = {name: describe_file(self.folder / name) for name in files.TEXT_FILES}
        masked = self._masker.mask_value(run, Run)
        return replace(masked, job=self._bundle.job, files=texts | run.files)

    def fail(self, reason: str, uv_log: bytes) -> Run:
        """The run of a cell that could not be started."""
        (self.folder / files.UV_LOG).write_bytes(uv_log)
        return self.finish(reason=reason)


def _convert_reports(artifacts: Artifacts, folder: Path, cell: str) -> None:
    """If the cell wrote no records, each report of another tool gets a `.jsonl` beside it."""
    public = [name for name, file in artifacts.files.items() if not file.private]
    if any(read_records(folder / name, name)[0] for name in public if name.endswith(".jsonl")):
        return
    for name in public:
        # Most cells are spared the loading of every importer.
        from site_builder.formats.importers.artifacts import records_in

        try:
            records = records_in(folder / name, name.removeprefix(ARTIFACTS), cell)
        except SourceError as error:
            problem = replace(error.problem, remedy="Check what wrote it.")
            artifacts.errors.append(str(problem))
            continue
        if records:
            converted = folder / f"{name}.jsonl"
            converted.write_bytes(msgspec.json.Encoder().encode_lines(records))
            artifacts.files[f"{name}.jsonl"] = describe_file(converted)


def _why_ended(cause: EndCause, timeout: float, folder: Path) -> str:
    if cause == "timeout":
        step = step_under_way(folder)
        stack = last_stack(last_lines(folder))
        own = [each for each in stack.places if not _LIBRARY.search(each.path)] if stack else []
        when = f" at line {own[0].line} of {own[0].path}" if own else ""
        when += f", while {step}" if step else ""
        return f"The cell timed out after {timeout:g} s{when}. Raise its `timeout` if need be."
    if cause == "output":
        limit = limits.megabytes(limits.STREAM_BYTES)
        return f"The cell printed more than the limit of {limit}. Make it print less."
    return "The cell was ended before it finished."


def _outcome(
    ended: Exit, errors: list[str], records: list[Record], lost: list[str], stderr: list[str]
) -> tuple[Outcome, str]:
    bad = [record for record in records if record.failed]
    if ended.status == _SKIP_STATUS and not bad and not lost:
        return "skipped", stderr[-1] if stderr else "The cell asked to be skipped."
    if ended.status not in (0, _SKIP_STATUS):
        error = last_error(stderr)
        ending = f": {error}" if error else "."
        return "failed", f"The cell {ended.describe()}{ending}"
    if lost:
        # What could not be read may have been a wrong result.
        return "failed", lost[0]
    if bad:
        first = f"{bad[0].impl} on {bad[0].label}: {bad[0].reason}"
        return "wrong", f"{len(bad)} of {len(records)} results did not pass. {first}"[:1000]
    if errors:
        return "failed", " ".join(errors[:5])
    return "passed", ""


def _unmet_requirements(job: Job, environment: PythonEnvironment) -> Iterator[str]:
    """Under --system-env nothing enforces the header, so the page must not seem to."""
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

    if not SpecifierSet(job.requires_python).contains(environment.version, prereleases=True):
        yield f"The cell asks for Python {job.requires_python}, and ran on {environment.version}."
    local = {source.name for source in job.local_sources}
    for text in job.dependencies:
        wanted = Requirement(text)
        found = environment.packages.get(name_of(text))
        if name_of(text) in local or (wanted.marker and not wanted.marker.evaluate()):
            continue
        if found is None or not wanted.specifier.contains(found, prereleases=True):
            yield f"The cell asks for {text}; the system has {found or 'none'}."
