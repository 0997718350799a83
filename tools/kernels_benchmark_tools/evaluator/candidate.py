"""Loads one candidate and evaluates it, in the process that is the candidate's own."""

import os
import pickle
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import evaluation
from ..answers import Answers
from ..errors import Skip, UsageError
from ..frameworks import torch_flags
from ..frameworks.base import Flags
from ..operation import Kernel, Operation, PerWorkload
from ..request import parse_call
from ..results.report import with_traceback
from ..results.result import Result, failed
from . import patches

_OF_A_CANDIDATE = ("configs", "prepare", "framework", "reps", "warmup")


@dataclass(frozen=True)
class Job:
    operation: Operation
    options: dict[str, Any]
    flags: Flags
    answers: Answers


@dataclass(frozen=True)
class Candidate:
    name: str
    packed: bytes
    """Its file or function, and its options. Unpacking a function may run its module."""
    timeout: float
    folder: Path


def rehearse(job: Job) -> Result:
    """With the baseline as the candidate. This computes the answers, and warms what all use."""
    options = {name: value for name, value in job.options.items() if name not in _OF_A_CANDIDATE}
    options |= {"framework": options.get("baseline_framework", "torch"), "reps": 2}
    # The profiler would leave a thread, after which no fork is safe.
    return _evaluated(job, "baseline", job.operation.effective_baseline, options, peaks=False)


def judge(job: Job, candidate: Candidate, untouched: patches.Snapshot) -> Result:
    os.chdir(candidate.folder)
    torch_flags.apply(job.flags)
    try:
        kernel, options = _load(job.operation, candidate.packed)
    except Skip as skip:
        return failed(candidate.name, "skipped", skip.reason, "skipped")
    except BaseException as error:  # noqa: BLE001 - whatever it raises is its own result
        return failed(candidate.name, "load", with_traceback(error))
    result = _evaluated(job, candidate.name, kernel, job.options | options)
    if not (patched := patches.replaced_since(untouched)):
        return result
    reason = "which the reference, the baseline or the check may use. Leave them as they are."
    return failed(candidate.name, "patched", f"It replaced {', '.join(patched)}, {reason}")


def _evaluated(
    job: Job, name: str, kernel: Any, options: dict[str, Any], *, peaks: bool = True
) -> Result:
    torch_flags.apply(job.flags)
    try:
        request, passes, workloads = parse_call(job.operation, name, kernel, **options)
        request = replace(request, answers=job.answers)
        return evaluation.evaluate([request], passes, workloads, peaks=peaks)[0]
    except Skip as skip:
        return failed(name, "skipped", skip.reason, "skipped")
    except UsageError as error:
        return failed(name, "load", str(error))


def _load(operation: Operation, packed: bytes) -> tuple[Any, dict[str, Any]]:
    before = torch_flags.read()
    kernel, options = pickle.loads(packed)
    if isinstance(kernel, Path):
        kernel = _entry_point(operation, kernel)
    if callable(kernel) and (flags := torch_flags.read()) != before:
        # What it set as it was loaded holds for it alone, and not for the baseline.
        kernel = PerWorkload(partial(_under, flags, kernel))
    return kernel, options


def _under(flags: Flags, kernel: Kernel, *_: object) -> Kernel:
    torch_flags.apply(flags)
    return kernel


def _entry_point(operation: Operation, path: Path) -> Any:
    # A search rewrites files faster than the date in their bytecode can tell.
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(path.parent))
    module = sys.modules["_candidate"] = ModuleType("_candidate")
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    if hasattr(module, "ModelNew") and operation._adopt(path) is not path:
        return path
    if callable(getattr(module, "kernel", None)):
        return module.kernel
    if hasattr(module, "ModelNew"):
        return module.ModelNew()
    raise UsageError(f"{path.name} defines neither a function `kernel` nor a class `ModelNew`.")
