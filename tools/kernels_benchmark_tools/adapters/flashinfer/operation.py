"""A definition and its workloads as an operation."""

import inspect
import re
from dataclasses import dataclass
from typing import Any

import torch

from ...caller import PathName, callers_folder, locate
from ...operation import Check, Kernel, Operation, PerWorkload, Workload
from .definition import Definition
from .files import read_json
from .solution import Solution
from .workloads import WorkloadFile


def flashinfer_operation(
    definition: PathName, workloads: PathName, *, check: Check | None = None
) -> Operation:
    """The operation of a FlashInfer-Bench definition. Its `run` is the reference and the baseline.

    Args:
        definition: Its JSON file, from the folder of the calling script.
        workloads: The JSON Lines file of its workloads, or of traces.
        check: As for `Operation`, where the definition draws random numbers, as sampling does.
    """
    root = callers_folder()
    defined = Definition(read_json(locate(root, definition)))
    file = WorkloadFile(locate(root, workloads), defined)
    reference = _Known(defined.code, defined.load_reference())
    reference.__signature__ = _signature(defined)
    return _FlashInferOperation(
        name=re.sub(r"[^\w.+-]+", "_", defined.name).strip("_.+-"),
        workloads=file.workloads,
        make_inputs=_Known(_forms(defined), file.make_inputs),
        reference=reference,
        check=check,
        _definition=defined,
    )


class _Known:
    """A function that digests know by `meaning`, so that the adapter's own code can change."""

    __signature__: inspect.Signature

    def __init__(self, meaning: str, function: Kernel) -> None:
        self.meaning, self._function = meaning, function

    def __call__(self, *args: Any) -> Any:
        return self._function(*args)


def _forms(definition: Definition) -> str:
    return repr([(spec.axes, str(spec.dtype)) for spec in definition.inputs.values()])


def _signature(definition: Definition) -> inspect.Signature:
    names = [name for name in definition.inputs if name.isidentifier()]
    kind = inspect.Parameter.POSITIONAL_ONLY
    return inspect.Signature([inspect.Parameter(name, kind) for name in names])


@dataclass(frozen=True, eq=False, kw_only=True)
class _FlashInferOperation(Operation):
    _definition: Definition

    def _adopt(self, impl_func: Any) -> Any:
        on_bytes = self._definition.on_bytes
        if not isinstance(impl_func, Solution):
            return impl_func if isinstance(impl_func, PerWorkload) else on_bytes(impl_func)
        impl_func.remark_on(self._definition)

        def build(wl: Workload, dtype: torch.dtype, device: torch.device) -> Kernel:
            return on_bytes(impl_func.kernel(self._definition, wl, device))

        return PerWorkload(_Known(impl_func.code, build))
