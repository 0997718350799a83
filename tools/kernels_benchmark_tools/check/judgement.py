"""What became of one call's answer, and where the errors of a wrong one lie."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..errors import WrongResult
from .expected import COUNT, Deviation
from .matrix import as_matrix
from .sensitivity import Sensitivity
from .slices import Slice

WORST_SHOWN = 5
MAP_ROWS, MAP_COLUMNS = 16, 32


class WrongElements:
    """Those of one tensor, gathered a slice at a time."""

    def __init__(self, name: str, whole: Tensor) -> None:
        self.name = name
        self._wrong = torch.zeros(whole.shape, dtype=torch.bool, device="cpu")
        self._worst: list[tuple[float, dict[str, Any]]] = []

    def add(self, part: Slice, blame: Tensor, got: Tensor, exact: Tensor) -> None:
        part.of(self._wrong).copy_((blame > 0).view(got.shape))
        sizes, places = blame.flatten().topk(min(WORST_SHOWN, blame.numel()))
        for size, place in zip(sizes.tolist(), places.tolist(), strict=True):
            index = _unravel(place, got.shape)
            element = {
                "output": self.name,
                "index": part.place_of(index),
                "got": _element(got, index),
                "expected": _element(exact, index),
            }
            if size > 0:
                self._worst.append((size, element))

    def count(self) -> str:
        return f"{int(self._wrong.count_nonzero())} of {self._wrong.numel()}"

    def worst(self) -> list[dict[str, Any]]:
        ranked = sorted(self._worst, key=lambda each: -each[0])
        return [element for _, element in ranked[:WORST_SHOWN]]

    def map(self) -> dict[str, Any]:
        """The share that is wrong of each block, with the last axis across and the others down."""
        matrix = as_matrix(self._wrong)
        bands = matrix.tensor_split(min(MAP_ROWS, matrix.shape[0]))
        blocks = [band.tensor_split(min(MAP_COLUMNS, matrix.shape[1]), 1) for band in bands]
        return {
            "output": self.name,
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


@dataclass
class Judgement:
    mismatch: str | None = None
    hint: str = ""
    nearest: Deviation | None = None
    """Of the tensor that failed, or else came nearest to its limit."""
    wrong: WrongElements | None = None
    sensitivities: list[Sensitivity] = field(default_factory=list)

    def require_right(self) -> None:
        if self.mismatch is not None:
            count = self.wrong.count() if self.wrong else ""
            raise Mismatch(self.mismatch.replace(COUNT, count) + self.hint, self)


class Mismatch(WrongResult):
    def __init__(self, reason: str, judgement: Judgement) -> None:
        super().__init__(reason)
        self.judgement = judgement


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
