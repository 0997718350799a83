"""Running one job on this machine, from its bundle to the files of its run."""

import contextlib
import os
import sys
import threading
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import BinaryIO

import msgspec

from site_builder.errors import SourceError
from site_builder.execute.artifacts import ArtifactCollector
from site_builder.execute.conditions import Conditions
from site_builder.execute.interface import ReportProgress
from site_builder.execute.machine.host import Host
from site_builder.execute.outcome import decide_outcome, unmet_requirements
from site_builder.execute.process import Exit, Sink, run_command
from site_builder.execute.provision import Provisioner, PythonEnvironment
from site_builder.execute.pythons import python_request
from site_builder.execute.stage import scratch_folder, stage_needs, stage_project
from site_builder.execute.uv import InstallError
from site_builder.model import run as names
from site_builder.model.job import Bundle
from site_builder.model.machine import DEVICE_VARIABLE
from site_builder.model.requirements import pinned
from site_builder.model.run import RUN_FORMAT, Run
from site_builder.store import describe_file, new_run_id, timestamp
from site_builder.support.masking import Masker

_TEXT_FILES = (names.STDOUT, names.STDERR, names.UV_LOG, names.PACKAGES, names.MACHINE_REPORT)
# Without bytecode torch takes twice as long to import; the others would let outside code in.
_NOT_INHERITED = ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "PYTHONHOME", "PYTHONSAFEPATH")


def _builder_version() -> str:
    try:
        return version("site-builder")
    except PackageNotFoundError:
        return ""


_VERSION = _builder_version()


class JobRunner:
    def __init__(
        self,
        bundle: Bundle,
        host: Host,
        conditions: Conditions,
        cache: Path,
        report: ReportProgress,
        cancel: threading.Event,
    ) -> None:
        self._bundle, self._job = bundle, bundle.job
        self._host, self._conditions, self._cache = host, conditions, cache
        self._report, self._cancel = report, cancel
        self._masker = Masker(paths={str(Path.home()): "~"})

    def run(self, draft: Path) -> Run | None:
        """Fill `draft` and describe it. None means that `unless_packages` held."""
        for name in _TEXT_FILES:
            (draft / name).touch()
        (draft / names.SCRIPT).write_text(
            self._masker.renaming({}).mask(self._bundle.code), "utf-8"
        )
        with scratch_folder(self._cache) as scratch, contextlib.ExitStack() as held:
            provisioner = Provisioner(
                self._bundle, self._cache, scratch, self._report, self._cancel
            )
            try:
                environment = held.enter_context(
                    provisioner.system(self._conditions.system)
                    if self._job.options.system_env
                    else provisioner.isolated()
                )
                if environment.packages == self._bundle.unless_packages:
                    return None
                run = self._execute(environment, scratch, draft)
            except (InstallError, SourceError) as error:
                (draft / names.UV_LOG).write_bytes(provisioner.log)
                run = msgspec.structs.replace(self._begin(draft), reason=str(error))
        files = {name: describe_file(draft / name) for name in (names.SCRIPT, *_TEXT_FILES)}
        run = msgspec.structs.replace(run, files=files | run.files)
        masked = self._masker.mask_value(msgspec.structs.replace(run, job=None), Run)
        return msgspec.structs.replace(masked, job=self._job, files=run.files)

    def _begin(self, draft: Path) -> Run:
        report = self._masker.mask(self._host.report())
        (draft / names.MACHINE_REPORT).write_text(report, "utf-8")
        now = datetime.now(UTC)
        return Run(
            format=RUN_FORMAT,
            id=new_run_id(now),
            page=self._job.page,
            cell=self._job.cell,
            started=timestamp(now),
            outcome="failed",
            machine=self._host.machine,
            builder=_VERSION,
        )

    def _execute(self, environment: PythonEnvironment, scratch: Path, draft: Path) -> Run:
        root = scratch / "project"
        script = stage_project(self._bundle, root)
        variables = self._variables(environment) | stage_needs(self._bundle, scratch / "needs")
        masker = self._masker.renaming(self._path_names(environment, scratch))
        pins = (pinned(name, version) for name, version in environment.packages.items())
        (draft / names.PACKAGES).write_text(masker.mask("".join(f"{p}\n" for p in pins)), "utf-8")
        (draft / names.UV_LOG).write_bytes(masker.mask_bytes(environment.log))
        collector = ArtifactCollector(self._job, root)
        run = self._begin(draft)
        ended = self._launch([environment.python, script], variables, masker, draft)
        collected = collector.collect(draft, masker)
        verdict = decide_outcome(ended, self._bundle.timeout, collected, draft)
        unmet = unmet_requirements(self._job, environment) if self._job.options.system_env else []
        return msgspec.structs.replace(
            run,
            duration=round(ended.duration, 6),
            outcome=verdict.outcome,
            reason=verdict.reason,
            exit_status=ended.status,
            warnings=(*unmet, *collected.warnings, *verdict.warnings),
            conditions=self._conditions.observe(self._condition_names(verdict.compilers)),
            python=environment.version,
            packages=environment.packages,
            files=collected.files,
            results=verdict.results,
        )

    def _launch(
        self, command: list[Path], variables: dict[str, str], masker: Masker, draft: Path
    ) -> Exit:
        self._report("stage", "running")
        with (draft / names.STDOUT).open("wb") as out, (draft / names.STDERR).open("wb") as err:
            return run_command(
                command,
                cwd=command[-1].parent,
                env=variables,
                masker=masker,
                stdout=self._sink("stdout", out),
                stderr=self._sink("stderr", err),
                timeout=self._bundle.timeout,
                cancel=self._cancel,
            )

    def _sink(self, channel: str, file: BinaryIO) -> Sink:
        def write(data: bytes) -> None:
            file.write(data)
            self._report(channel, data.decode(errors="replace"))

        return write

    def _variables(self, environment: PythonEnvironment) -> dict[str, str]:
        variables = {n: v for n, v in os.environ.items() if not n.startswith("UVNOTE_")}
        programs = []
        if environment.venv:
            variables = {n: v for n, v in variables.items() if n not in _NOT_INHERITED}
            variables["VIRTUAL_ENV"] = str(environment.venv)
            programs.append(str(environment.venv / "bin"))
        if environment.layer:
            modules = (str(environment.layer), variables.get("PYTHONPATH"))
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, modules))
            programs.insert(0, str(environment.layer / "bin"))
        variables["PATH"] = os.pathsep.join([*programs, variables.get("PATH", os.defpath)])
        if device := self._job.device_on(self._host.machine):
            variables[DEVICE_VARIABLE] = device
        return variables | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}

    def _path_names(self, environment: PythonEnvironment, scratch: Path) -> dict[str, str]:
        paths = {
            Path.home(): "~",
            Path.home().resolve(): "~",
            self._cache: "<cache>",
            scratch: "<scratch>",
            scratch / "project": "",
            scratch / "needs": "<needs>",
            environment.venv: "<env>",
            environment.layer: "<env>",
        }
        return {str(path): name for path, name in paths.items() if path}

    def _condition_names(self, compilers: tuple[str, ...]) -> list[str]:
        wanted = self._job.requires_python
        names = [f"env:{name}" for name in self._job.settings.env]
        names += [f"compiler:{command}" for command in compilers]
        if self._job.options.system_env:
            return [*names, "system"]
        return names if python_request(wanted) == sys.executable else [*names, f"python:{wanted}"]
