"""An output as a matrix, whose columns are its last axis, and measures of one."""

import math

import torch
from torch import Tensor

SAMPLE_ELEMENTS = 2**14
_SAMPLE_ROWS = 64
_SAFE = 1e12
"""Sums of squares beyond this, or below its inverse, are taken again at another scale."""


def as_matrix(tensor: Tensor) -> Tensor:
    columns = next((size for size in reversed(tensor.shape) if size > 1), 1)
    return tensor.reshape(-1, columns)


def sample(tensor: Tensor) -> Tensor:
    """Evenly spaced rows and columns, ending with the last. Odd steps miss no pattern of pairs."""
    matrix = as_matrix(tensor)
    rows, columns = matrix.shape
    down = rows // max(_SAMPLE_ROWS, SAMPLE_ELEMENTS // columns) | 1
    across = math.ceil(rows / down) * columns // SAMPLE_ELEMENTS | 1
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


class ReferenceValues:
    """NaN and infinities are set aside, and what `dtype` cannot hold is made its largest."""

    def __init__(self, exact: Tensor, dtype: torch.dtype) -> None:
        self._largest = torch.finfo(dtype).max
        self._working = _computable(dtype, is_complex=exact.is_complex())
        precise = torch.promote_types(_computable(exact.dtype, is_complex=False), self._working)
        self._exact = as_matrix(exact).to(precise)
        self._irregular: Tensor | None = None
        self._set_values()
        if not float(self.magnitude.max()) < self._largest / 2:
            self._irregular = self._exact
            self._exact = self._saturated(self._exact.where(self._exact.isfinite(), 0))
            self._set_values()

    def errors(self, got: Tensor) -> Tensor:
        """Not finite where only one side has a NaN or an infinity, and 0 where both agree."""
        ours = as_matrix(got).to(self._exact.device).to(self._exact.dtype)
        if (theirs := self._irregular) is None:
            return (ours - self._exact).to(self._working)
        alike = (ours == theirs) | (ours.isnan() & theirs.isnan())
        ours = self._saturated(ours).where(self.magnitude >= self._largest / 2, ours)
        errors = (ours - self._exact).where(theirs.isfinite(), math.inf)
        return errors.masked_fill_(alike, 0).to(self._working)

    def _set_values(self) -> None:
        self.values = self._exact.to(self._working)
        self.magnitude = self.values.abs()

    def _saturated(self, values: Tensor) -> Tensor:
        return values if values.is_complex() else values.clamp(-self._largest, self._largest)


def _computable(dtype: torch.dtype, *, is_complex: bool) -> torch.dtype:
    """One that holds this dtype's values, and in which torch can do arithmetic."""
    is_wide = dtype in (torch.float64, torch.complex128)
    if is_complex or dtype.is_complex:
        return torch.complex128 if is_wide else torch.complex64
    return torch.float64 if is_wide else torch.float32
