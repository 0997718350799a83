"""What was found in an answer, gathered a slice at a time: above all, where its errors lie."""

import math
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from .answer import Answer, Parts, returned, tensors_of
from .matrix import as_matrix, sample
from .rules import COUNT, Deviation
from .slices import Slice

_WORST_SHOWN = 5
_MAP_ROWS, _MAP_COLUMNS = 16, 32
_SEVERAL_ANSWERS = (
    "; if several answers are right, as with ties, give the Operation a "
    "check=(inputs, output) -> bool"
)
_SLIGHT_ALLOWANCES, _SLIGHT_SHARE = 100, 1e-3
_ON_PURPOSE = "; if the kernel approximates on purpose, say by how much with tolerance="


class Findings:
    """The first tensor that is wrong is followed through the remaining slices."""

    _wrong: Tensor
    """Which of its elements are."""

    def __init__(self, answer: Answer) -> None:
        self._answer, self._name = answer, ""
        self._found = Deviation(share=-1)
        self._worst: list[tuple[float, dict[str, Any]]] = []

    @property
    def is_wrong(self) -> bool:
        return bool(self._name)

    def add(self, part: Slice, deviations: dict[str, Deviation], exact: Parts) -> None:
        for name, each in sorted(deviations.items(), key=lambda pair: not pair[1].is_final):
            got = self._answer.parts[name]
            if not self._name and (each.mismatch or each.share > self._found.share):
                self._found = replace(each, blame=None)
                if each.mismatch:
                    self._name = name
                    self._wrong = torch.zeros(got.shape, dtype=torch.bool, device="cpu")
            if name == self._name and each.blame is not None:
                self._add_elements(part, each.blame, part.of(got), exact[name])

    def over_all(self) -> Deviation:
        """That of the tensor that is wrong, or else that came nearest to its limit."""
        found, parts = self._found, self._answer.parts
        if not found.mismatch:
            return found
        count = f"{int(self._wrong.count_nonzero())} of {self._wrong.numel()}"
        mismatch, hint = found.mismatch.replace(COUNT, count), ""
        if self._name in self._answer.missing:
            mismatch = f"{self._name} is missing: the backward pass gave none"
        judged = (*tensors_of(returned(parts)).values(), parts[self._name])
        if any(each.dtype in (torch.int32, torch.int64) for each in judged):
            hint = _SEVERAL_ANSWERS
        elif _is_slight(found, parts[self._name]):
            hint = _ON_PURPOSE
        worst = [element for _, element in sorted(self._worst, key=lambda each: -each[0])]
        figures = {**found.figures, "worst": worst[:_WORST_SHOWN], "map": self._map()}
        return replace(found, mismatch=mismatch, figures=figures, hint=hint)

    def _add_elements(self, part: Slice, blame: Tensor, got: Tensor, exact: Tensor) -> None:
        part.of(self._wrong).copy_((blame > 0).view(got.shape))
        sizes, places = blame.flatten().topk(min(_WORST_SHOWN, int((blame > 0).sum())))
        for size, place in zip(sizes.tolist(), places.tolist(), strict=True):
            index = _unravel(place, got.shape)
            element = {"output": self._name, "index": part.place_of(index)}
            values = {"got": _element(got, index), "expected": _element(exact, index)}
            self._worst.append((size, {**element, **values}))

    def _map(self) -> dict[str, Any]:
        """The share that is wrong of each block, with the last axis across and the others down."""
        matrix = as_matrix(self._wrong)
        bands = matrix.tensor_split(min(_MAP_ROWS, matrix.shape[0]))
        blocks = [band.tensor_split(min(_MAP_COLUMNS, matrix.shape[1]), 1) for band in bands]
        return {
            "output": self._name,
            "shape": list(self._wrong.shape),
            "wrong": int(self._wrong.count_nonzero()),
            "spans": [self._span(axis) for axis in range(self._wrong.ndim)],
            "shares": [[_share(block) for block in band] for band in blocks],
        }

    def _span(self, axis: int) -> list[int]:
        """The first and last index along this axis that has a wrong element."""
        others = [other for other in range(self._wrong.ndim) if other != axis]
        places = (self._wrong.any(others) if others else self._wrong).nonzero()
        return [int(places[0]), int(places[-1])]


def _is_slight(found: Deviation, got: Tensor) -> bool:
    """Beside its allowance, or beside the largest value, which is what a tolerance goes by."""
    if got.itemsize < 4 or not found.share:
        return False
    if found.share < _SLIGHT_ALLOWANCES:
        return True
    largest = float(sample(got).abs().nan_to_num(0.0, 0.0).max())
    return cast(float, found.figures["absmax"]) < _SLIGHT_SHARE * largest


def _share(block: Tensor) -> float:
    return float(f"{int(block.count_nonzero()) / block.numel():.2g}")


def _unravel(place: int, shape: torch.Size) -> list[int]:
    return [place // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]


def _element(tensor: Tensor, index: list[int]) -> float | str:
    """Strict JSON has no NaN, infinity or complex numbers, so these become text."""
    value = tensor[tuple(index)].item()
    if isinstance(value, complex) or not math.isfinite(value):
        return str(value)
    # Adding zero turns a bool into a number.
    return value + 0
