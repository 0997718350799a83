"""The back ends, one module each behind `Device`."""

import os
import re

import torch

from ..errors import UsageError, skip
from .base import Device
from .cpu import Cpu
from .cuda import Cuda, why_unusable
from .mps import Mps
from .rocm import Rocm
from .xpu import Xpu

__all__ = ["Device", "resolve"]

VARIABLE = "KERNELS_BENCHMARK_DEVICE"
_BY_PREFERENCE: tuple[type[Device], ...] = (Cuda, Rocm, Xpu, Mps, Cpu)


def resolve(requested: str | torch.device | None = None) -> Device:
    """The device asked for by the argument, else by the variable, else the best one present.

    Skips the cell if the machine lacks the device asked for.
    """
    chosen = os.environ.get(VARIABLE, "").strip()
    text = str(requested or chosen).strip().lower()
    if not text:
        best = next(kind for kind in _BY_PREFERENCE if kind.count())
        if best is Cpu:
            _require_no_idle_card()
        return best(None)
    name, index = _parse(text, "device" if requested else VARIABLE)
    if requested and chosen and index is None:
        # A cell that names only the kind of device still runs on the card that the build chose.
        chosen_name, chosen_index = _parse(chosen.lower(), VARIABLE)
        if set(_kinds(name)) & set(_kinds(chosen_name)):
            index = chosen_index
    kind = next((kind for kind in _kinds(name) if kind.count()), None)
    if kind is None:
        if name == Cuda.backend:
            _require_no_idle_card()
        skip(f"This cell asks for {text}, and torch {torch.__version__} finds no such device here.")
    if index is not None and index >= kind.count():
        skip(f"This cell asks for {name}:{index}, and torch finds only {kind.count()} here.")
    return kind(index)


def _require_no_idle_card() -> None:
    """Otherwise the CPU's times would pass for the card's, or its cells be skipped unnoticed."""
    if why := why_unusable():
        raise UsageError(why)


def _kinds(name: str) -> list[type[Device]]:
    return [kind for kind in _BY_PREFERENCE if name in (kind.backend, kind.torch_type)]


def _parse(text: str, origin: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"([a-z]+)(?::([0-9]+))?", text)
    if not match or not _kinds(match[1]):
        names = ", ".join(kind.backend for kind in _BY_PREFERENCE)
        raise UsageError(
            f"{origin}={text!r} is not a device. Use one of {names}, with ':1' for a second card."
        )
    return match[1], int(match[2]) if match[2] else None
