"""Running a job on this machine, in three steps that a caller can drive.

    with executor.prepare(...) as prepared:   # its environment
        with prepared.start() as started:     # a fresh scratch copy, and a process
            run = started.collect()           # waits for it

Several jobs may be prepared and started at once, and a prepared job may be started many times.
"""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from kernels_benchmark_tools.sampler import BRIEF_VARIABLE, REFEREE_VARIABLE, with_steady_heap
from kernels_benchmark_tools.selection import WORKLOADS_VARIABLE
from site_builder.execute import stage
from site_builder.execute.artifacts import Artifacts
from site_builder.execute.conditions import Conditions, condition_names
from site_builder.execute.draft import RunDraft
from site_builder.execute.interface import ReportProgress
from site_builder.execute.logs import keep_ends, read_tail
from site_builder.execute.machine.host import Host
from site_builder.execute.process import Process, Spawn
from site_builder.execute.provision import PythonEnvironment
from site_builder.execute.reads import Reads
from site_builder.model.conditions import of_kind
from site_builder.model.job import Bundle
from site_builder.model.machine import DEVICE_VARIABLE
from site_builder.model.run import STDERR, STDOUT, Run
from site_builder.support.masking import Masker

# Without bytecode torch takes twice as long to import; the others would let outside code in.
_NOT_INHERITED = ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "PYTHONHOME", "PYTHONSAFEPATH")
# With the fault handler, a crash in native code says which line of Python called it.
_ALWAYS = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", "PYTHONFAULTHANDLER": "1"}
_BUILDERS_OWN = ("UVNOTE_", REFEREE_VARIABLE, BRIEF_VARIABLE, WORKLOADS_VARIABLE)


@dataclass(frozen=True)
class PreparedJob:
    bundle: Bundle
    environment: PythonEnvironment
    host: Host
    conditions: Conditions
    cache: Path
    install_scratch: Path
    """Where its local packages were built."""
    report: ReportProgress
    cancel: threading.Event
    inherited: Mapping[str, str] = field(default_factory=os.environ.copy)

    @contextlib.contextmanager
    def start(
        self,
        variables: Mapping[str, str] = {},
        folder: Path | None = None,
        spawn: Spawn | None = None,
        watch: bool = False,
    ) -> Iterator["StartedJob"]:
        """Start the job in a fresh scratch copy, with `variables` added to its own.

        The run's files go in `folder`, or else in one that lasts as long as the block. Leaving the
        block ends the process. With `watch`, what it reads becomes its run's conditions. Raises
        `SourceError` if a file of the job is unusable.
        """
        with stage.scratch_folder(self.cache) as scratch, contextlib.ExitStack() as held:
            script = stage.stage_project(self.bundle, scratch / "project")
            need_variables = stage.stage_needs(self.bundle, scratch / "needs")
            own = self.variables()
            reads = Reads(self.bundle, scratch / "reads", self.cache)
            if watch or self.bundle.commits:
                own |= reads.watch(own, script.parent)
                # A match's server has no watcher.
                spawn = spawn if watch else None
            artifacts = Artifacts(self.bundle.job, scratch / "project")
            masker = Masker(stage.known_secrets(self.bundle), self._path_names(scratch))
            draft = RunDraft(folder or scratch / "run", self.bundle, self.host)
            draft.describe(self.environment, masker)
            out, err = (held.enter_context((draft.folder / n).open("wb")) for n in (STDOUT, STDERR))
            self.report("stage", "running")
            with Process(
                [self.environment.python, *stage.stage_command(script, scratch)],
                cwd=script.parent,
                env={**own, **need_variables, **variables},
                masker=masker,
                stdout=partial(self._keep_output, out, "stdout"),
                stderr=partial(self._keep_output, err, "stderr"),
                timeout=self.bundle.timeout,
                cancel=self.cancel,
                spawn=spawn,
            ) as process:
                yield StartedJob(self, process, draft, artifacts, masker, reads)

    def for_turns(self) -> "PreparedJob":
        """As it starts in a match."""
        machine = self.host.machine
        is_on_cpu = not machine.gpus or self.bundle.job.device_on(machine) == "cpu"
        return replace(self, inherited=with_steady_heap(self.inherited)) if is_on_cpu else self

    def _keep_output(self, file: BinaryIO, channel: str, data: bytes) -> None:
        file.write(data)
        file.flush()
        self.report(channel, data.decode(errors="replace"))

    def variables(self) -> dict[str, str]:
        venv, layer = self.environment.venv, self.environment.layer
        variables = {n: v for n, v in self.inherited.items() if not n.startswith(_BUILDERS_OWN)}
        programs = [variables.get("PATH", os.defpath)]
        if venv:
            for name in _NOT_INHERITED:
                variables.pop(name, None)
            variables["VIRTUAL_ENV"] = str(venv)
            programs.insert(0, str(venv / "bin"))
        if layer:
            modules = (str(layer), variables.get("PYTHONPATH"))
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, modules))
            programs.insert(0, str(layer / "bin"))
        variables["PATH"] = os.pathsep.join(programs)
        if device := self.bundle.job.device_on(self.host.machine):
            variables[DEVICE_VARIABLE] = device
        if workloads := self.bundle.job.options.workloads:
            variables[WORKLOADS_VARIABLE] = msgspec.json.encode(workloads).decode()
        return variables | _ALWAYS | {"MPLBACKEND": "agg"}

    def _path_names(self, scratch: Path) -> dict[str, str]:
        """What stands for each of this machine's folders in what is stored."""
        paths = {
            Path.home(): "~",
            Path.home().resolve(): "~",
            self.cache: "<cache>",
            self.install_scratch: "<scratch>",
            scratch: "<scratch>",
            scratch / "project": "",
            scratch / "needs": "<needs>",
            self.environment.venv: "<env>",
            self.environment.layer: "<env>",
        }
        return {str(path): name for path, name in paths.items() if path}


@dataclass(frozen=True)
class StartedJob:
    _prepared: PreparedJob
    process: Process
    """To pause, resume or end it, or to ask whether it has ended."""
    _draft: RunDraft
    _artifacts: Artifacts
    _masker: Masker
    _reads: Reads

    def log(self) -> str:
        """The end of its stdout so far, then that of its stderr, with secrets and paths masked."""
        return read_tail(self._draft.folder / STDOUT) + read_tail(self._draft.folder / STDERR)

    def mask(self, text: str) -> str:
        return self._masker.mask(text)

    def moved_branch(self) -> str:
        """Why it is not the code of its last run, if the Hub has given it another commit."""
        before, now = self._prepared.bundle.commits, of_kind("hub", self._reads.commits())
        moved = (
            name for name in now if not {*now[name].split()} <= {*before.get(name, "").split()}
        )
        return next((f"The Hub's {name} has moved. Build with --upgrade." for name in moved), "")

    def collect(self) -> Run:
        """Wait for the process, put its artifacts with the run's files, and describe the run."""
        prepared, draft, conditions = self._prepared, self._draft, self._prepared.conditions
        ended = self.process.wait()
        if ended.ended_by == "output":
            keep_ends(draft.folder / STDOUT)
            keep_ends(draft.folder / STDERR)
        self._artifacts.collect(draft.folder, self._masker)
        draft.conclude(ended, self._artifacts)
        found = conditions.observe(condition_names(prepared.bundle.job, draft.compilers))
        found |= prepared.environment.conditions | self._reads.conditions(conditions)
        draft.warnings += self._reads.warnings
        return draft.finish(conditions=self._reads.stored(found, conditions, self._masker))
