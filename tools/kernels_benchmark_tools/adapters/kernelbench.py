"""KernelBench problems as operations, and their `ModelNew` classes as implementations."""

import copy
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.nn import Module

from ..caller import PathName, callers_folder, locate
from ..errors import UsageError
from ..frameworks.torch_modules import move_plain_tensors, plain_tensors, switch_off_dropout
from ..frameworks.trees import map_leaves
from ..operation import Check, Kernel, Operation, PerWorkload, Workload
from .problem_file import RESERVED, ProblemFile
from .weights import with_same_weights

Sizes = Mapping[str, Any]


def kernelbench_operation(
    path: PathName,
    sizes: Sizes | Iterable[Sizes] | None = None,
    *,
    name: str | None = None,
    check: Check | None = None,
) -> Operation:
    """The operation of a file with `Model`, `get_inputs` and `get_init_inputs`.

    `Model` is its reference and its baseline. As `impl_func`, `run_benchmark` then also takes a
    `ModelNew` class, or the path of a file that defines one, and gives it `Model`'s weights.

    Args:
        path: The problem's file, from the folder of the calling script.
        sizes: New values for the file's module-level variables, such as `{"batch_size": 8}`; or a
            list of such dicts, one for each workload. A dict may give its workload a `name`.
        name: The operation's name. By default, the file's.
        check: As for `Operation`, where the model draws random numbers.
    """
    root = callers_folder()
    file = ProblemFile(locate(root, path))
    problem = _Problem(file)
    return _KernelBenchOperation(
        name=name or re.sub(r"[^\w.+-]+", "_", Path(path).stem).strip("_"),
        workloads=[problem.workload(one) for one in _listed(sizes)],
        make_inputs=problem.make_inputs,
        reference=PerWorkload(problem.model),
        check=check,
        _problem=problem,
        _root=root,
    )


def _listed(sizes: Any) -> list[Sizes]:
    if sizes is None:
        return [{}]
    several = isinstance(sizes, Iterable) and not isinstance(sizes, (Mapping, str))
    listed = list(sizes) if several else [sizes]
    if not all(isinstance(one, Mapping) for one in listed):
        raise UsageError(
            f"sizes={sizes!r} must be a dict, such as {{'N': 64}}, or a list of dicts."
        )
    return listed


def _sizes(wl: Workload) -> dict[str, Any]:
    return {key: value for key, value in wl.items() if key not in RESERVED}


class _Problem:
    def __init__(self, file: ProblemFile) -> None:
        self.file = file

    def load(self, wl: Workload) -> ModuleType:
        self.file.require_sizes(_sizes(wl))
        module = self.file.load(_sizes(wl))
        self.file.require(module, "Model", "get_inputs", "get_init_inputs")
        return module

    def workload(self, given: Sizes) -> Workload:
        """Carries every size, so that a record says what ran."""
        words = [key + "x".join(re.findall(r"[\w.-]+", str(v))) for key, v in _sizes(given).items()]
        return {
            "name": "_".join(words) or "default",
            **self.file.sizes_of(self.load(given)),
            **given,
        }

    def make_inputs(self, wl: Workload, dtype: torch.dtype, device: torch.device) -> Any:
        def place(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            return value.to(device, dtype if value.is_floating_point() else value.dtype)

        module = self.load(wl)
        # A file that seeds torch as it is loaded would otherwise always give the same inputs.
        torch.manual_seed(wl["seed"])
        return map_leaves(place, module.get_inputs())

    def model(self, wl: Workload, dtype: torch.dtype, device: torch.device) -> Module:
        module = self.load(wl)
        return _for_inference(module.Model(*module.get_init_inputs()), dtype, device)


class _ModelNew:
    def __init__(self, problem: _Problem, source: type[Module] | ProblemFile) -> None:
        self._problem, self.source = problem, source

    def model(self, wl: Workload, dtype: torch.dtype, device: torch.device) -> Module:
        with torch.random.fork_rng(devices=[]):
            model_new = self._model_new(wl)
        module = self._problem.load(wl)
        arguments = module.get_init_inputs()
        model = with_same_weights(
            lambda: module.Model(*copy.deepcopy(arguments)), lambda: model_new(*arguments)
        )
        return _for_inference(model, dtype, device)

    def _model_new(self, wl: Workload) -> Any:
        if not isinstance(self.source, ProblemFile):
            return self.source
        # A solution often repeats the problem's sizes; its other variables are its own.
        usual = self._problem.workload({})
        module = self.source.load({k: v for k, v in _sizes(wl).items() if v != usual.get(k)})
        self.source.require(module, "ModelNew")
        return module.ModelNew


def _for_inference(model: Module, dtype: torch.dtype, device: torch.device) -> Module:
    """KernelBench leaves models in training mode, so batch norm uses the batch's statistics.

    That is kept, but dropout is switched off: a random result cannot be checked.
    """
    for part in model.modules():
        if isinstance(part, torch.nn.modules.dropout._DropoutNd):
            part.eval()
    return model.to(device, dtype).requires_grad_(False)


@dataclass(frozen=True, eq=False, kw_only=True)
class _KernelBenchOperation(Operation):
    _problem: _Problem
    _root: Path

    _dtype = "float32"

    def _settle(
        self, kernel: Kernel, wl: Workload, dtype: torch.dtype, device: torch.device
    ) -> Kernel:
        if not isinstance(kernel, Module):
            return kernel
        switch_off_dropout(kernel)
        if names := plain_tensors(kernel).keys():
            # A tensor that `Model` lacks is a solution's own, which chose its dtype.
            shared = names & plain_tensors(self._problem.model(wl, dtype, device)).keys()
            move_plain_tensors(kernel, shared, device, dtype)
        return kernel

    def _adopt(self, impl_func: Any) -> Any:
        if isinstance(impl_func, (str, os.PathLike)):
            impl_func = ProblemFile(locate(self._root, impl_func), defines="ModelNew")
        elif not (isinstance(impl_func, type) and issubclass(impl_func, Module)):
            return impl_func
        return PerWorkload(_ModelNew(self._problem, impl_func).model)
