"""A definition's workloads, and their inputs: random, given in the file, or stored beside it."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...errors import UsageError, describe
from ...operation import Workload
from .definition import Definition, TensorSpec, as_bytes
from .files import JsonValue, read_json_lines

_SHORT_ID = 8


class _StoredTensor(NamedTuple):
    path: str
    key: str
    node: JsonValue


def _identity(node: JsonValue) -> str:
    return json.dumps([node[key].value for key in ("uuid", "axes", "inputs")], sort_keys=True)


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
        distinct = list({_identity(node): node for node in own}.values())
        self.workloads = list(map(self._workload, distinct, self._names(distinct)))

    def make_inputs(self, wl: Workload, dtype: torch.dtype, device: torch.device) -> list[Any]:
        definition = self._definition
        if dtype != definition.dtype:
            raise UsageError(f"{definition.name} fixes the dtypes of its inputs. Leave dtype= out.")
        return [self._input(name, spec, wl, device) for name, spec in definition.inputs.items()]

    def _sizes(self, node: JsonValue) -> dict[str, int]:
        return {axis: node["axes"][axis].of(int) for axis in sorted(self._definition.variables)}

    def _names(self, nodes: list[JsonValue]) -> list[str]:
        """The axes and the start of the id. Where that is not enough, the whole id and a number."""

        def name_of(node: JsonValue, length: int | None) -> str:
            sizes = (f"{axis}={size}" for axis, size in self._sizes(node).items())
            return " ".join([*sizes, f"({node['uuid'].of(str)[:length]})"])

        short = Counter(name_of(node, _SHORT_ID) for node in nodes)
        seen: Counter[str] = Counter()
        names = []
        for node in nodes:
            name = name_of(node, _SHORT_ID if short[name_of(node, _SHORT_ID)] == 1 else None)
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
        return names

    def _workload(self, node: JsonValue, name: str) -> Workload:
        """Scalars count among its axes."""
        definition, sizes = self._definition, self._sizes(node)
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
        return as_bytes(tensor).clone()
