"""An output as a matrix, whose columns are its last axis, and measures of one."""

import math

import torch
from torch import Tensor

_SAMPLE_ELEMENTS, _SAMPLE_ROWS, _INSPECTED = 2**14, 64, 1024
_SAFE = 1e12
"""Sums of squares beyond this, or below its inverse, are taken again at another scale."""


def as_matrix(tensor: Tensor) -> Tensor:
    columns = next((size for size in reversed(tensor.shape) if size > 1), 1)
    return tensor.reshape(-1, columns)


def sample(tensor: Tensor) -> Tensor:
    """Evenly spaced rows and columns, ending with the last. Odd steps miss no pattern of pairs."""
    matrix = as_matrix(tensor)
    rows, columns = matrix.shape
    down = rows // max(_SAMPLE_ROWS, _SAMPLE_ELEMENTS // columns) | 1
    across = math.ceil(rows / down) * columns // _SAMPLE_ELEMENTS | 1
    return matrix[(rows - 1) % down :: down, (columns - 1) % across :: across].contiguous()


def rms(values: Tensor) -> float:
    norm = float(torch.linalg.vector_norm(values))
    if not 1 / _SAFE < norm < _SAFE:
        largest = float(values.abs().max())
        if 0 < largest < math.inf:
            norm = largest * float(torch.linalg.vector_norm(values / largest))
    return norm / math.sqrt(values.numel())


def peak(magnitudes: Tensor) -> tuple[int, int]:
    """The row and column of the largest."""
    row = int(magnitudes.amax(1).argmax())
    return row, int(magnitudes[row].argmax())


def holds_whole_numbers(tensor: Tensor) -> bool:
    """Labels, positions and masks are exact, whatever their dtype."""
    some = tensor.real.flatten()[:: tensor.numel() // _INSPECTED | 1]
    return torch.equal(some, some.round())
