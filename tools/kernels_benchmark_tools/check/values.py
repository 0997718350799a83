"""The reference's floating-point values as a finite matrix, and another tensor's errors from it."""

import math

import torch
from torch import Tensor

from .matrix import as_matrix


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
