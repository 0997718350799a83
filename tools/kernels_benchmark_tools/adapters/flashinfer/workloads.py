"""A definition's workloads, and their inputs: random, given in the file, or stored beside it."""

from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...errors import UsageError, describe
from ...operation import Workload
from .definition import Definition, TensorSpec
from .files import JsonValue, read_json_lines


class _StoredTensor(NamedTuple):
    path: str
    key: str
    node: JsonValue


class WorkloadFile:
    def __init__(self, path: Path, definition: Definition) -> None:
        self._path, self._definition = path, definition
        self._stored: dict[tuple[str, str], _StoredTensor] = {}
        own = [
            line["workload"]
            for line in read_json_lines(path)
            if line.get("definition", str, definition.name) == definition.name
        ]
        if not own:
            raise UsageError(
                f"{path.name} has no workload of {definition.name}. Give that definition's file."
            )
        # A file of traces repeats each workload for each solution.
        self.workloads = list({wl["name"]: wl for wl in map(self._workload, own)}.values())

    def make_inputs(self, wl: Workload, dtype: torch.dtype, device: torch.device) -> list[Any]:
        definition = self._definition
        if dtype != definition.dtype:
            raise UsageError(f"{definition.name} fixes the dtypes of its inputs. Leave dtype= out.")
        return [self._input(name, spec, wl, device) for name, spec in definition.inputs.items()]

    def _workload(self, node: JsonValue) -> Workload:
        """Named as `site-builder import` names a trace's. Scalars count among its axes."""
        definition, uuid = self._definition, node["uuid"].of(str)
        sizes = {axis: node["axes"][axis].of(int) for axis in sorted(definition.variables)}
        name = " ".join([*(f"{axis}={size}" for axis, size in sizes.items()), f"({uuid[:8]})"])
        scalars = {}
        for key, given in node["inputs"].fields().items():
            if key not in definition.inputs:
                raise given.error(f"is no input of {definition.name}")
            kind = given["type"].one_of("random", "scalar", "safetensors")
            if kind == "scalar":
                scalars[key] = given["value"].of(float, int, bool)
            elif kind == "safetensors":
                stored = _StoredTensor(given["path"].of(str), given["tensor_key"].of(str), given)
                self._stored[name, key] = stored
        dtype = str(definition.dtype).removeprefix("torch.")
        return {**sizes, **definition.constants, **scalars, "name": name, "dtype": dtype}

    def _input(self, name: str, spec: TensorSpec, wl: Workload, device: torch.device) -> Any:
        if stored := self._stored.get((wl["name"], name)):
            return self._load(stored, spec, wl).to(device)
        if not spec.axes and name in wl:
            return wl[name]
        values = spec.random(wl, device)
        if self._definition.is_sampling and name == "probs":
            return values.softmax(-1)
        return values.item() if spec.axes is None else values

    def _load(self, stored: _StoredTensor, spec: TensorSpec, wl: Workload) -> torch.Tensor:
        """Its path starts at the top of the data set, which is some folder above this file."""
        places = (folder / stored.path for folder in self._path.parents)
        file = next((place for place in places if place.is_file()), None)
        if file is None:
            remedy = "Download it, and list it under `inputs` in the cell's [tool.site-builder]."
            raise stored.node.error(f"is in {stored.path}, which is missing", remedy)
        try:
            from safetensors import SafetensorError
            from safetensors.torch import load_file
        except ModuleNotFoundError:
            remedy = "Add safetensors to the cell's dependencies."
            raise stored.node.error("is in a safetensors file", remedy) from None
        try:
            tensor = load_file(file)[stored.key]
        except (SafetensorError, KeyError) as error:
            remedy = "Check the key. If the file is a Git LFS pointer, run `git lfs pull`."
            cause = f"cannot be read from {file.name}: {describe(error)}"
            raise stored.node.error(cause, remedy) from None
        found, wanted = (tensor.dtype, list(tensor.shape)), (spec.dtype, spec.shape(wl))
        if found != wanted:
            raise stored.node.error(f"is {found} in {file.name}, and must be {wanted}")
        return tensor.clone()
