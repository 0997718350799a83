"""What NVIDIA's management library says about cards. Nothing here changes a setting.

It needs no torch. Run as a module, it prints `listing()` as JSON: the builder asks in that way,
since a call into a stuck driver cannot be interrupted.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

_SM_CLOCK = 1
_THROTTLES = 0x04 | 0x08 | 0x20 | 0x40 | 0x80
"""The power cap, a hardware slowdown, heat in two forms, and a power brake."""


class Listing(NamedTuple):
    driver: str
    cards: list[tuple[str, str]]
    """Each one's name and memory. A card that is cut up is there only as its slices."""


@cache
def _library() -> Any:
    """None without a driver, or in a Python that was not given the harness's dependencies."""
    try:
        import pynvml
    except ImportError:
        return None
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml
    return None


def _ask(function: str, *arguments: object) -> Any:
    """None for what this card, driver or user cannot be told."""
    if all(each is not None for each in arguments) and (library := _library()):
        call: Callable[..., Any] = getattr(library, f"nvml{function}", lambda *_: None)
        with suppress(library.NVMLError):
            return call(*arguments)
    return None


def listing() -> Listing:
    """Those that this process may open, whatever `CUDA_VISIBLE_DEVICES` says."""
    cards = []
    for index in range(_ask("DeviceGetCount") or 0):
        if (card := _ask("DeviceGetHandleByIndex", index)) is None:
            continue
        memory = _ask("DeviceGetMemoryInfo", card)
        size = f"{round(memory.total / 2**20)} MiB" if memory else ""
        cards += [(_name(each), "") for each in _slices(card)] or [(_name(card), size)]
    return Listing(_ask("SystemGetDriverVersion") or "", cards)


def _name(handle: object) -> str:
    return _ask("DeviceGetName", handle) or "NVIDIA GPU"


def _slices(card: object) -> list[object]:
    places = range(_ask("DeviceGetMaxMigDeviceCount", card) or 0)
    found = (_ask("DeviceGetMigDeviceHandleByIndex", card, place) for place in places)
    return [each for each in found if each is not None]


class Monitor:
    """One card or slice, by its UUID, since NVML's indices ignore `CUDA_VISIBLE_DEVICES`."""

    def __init__(self, uuid: str) -> None:
        self._own = self._card = _ask("DeviceGetHandleByUUID", f"GPU-{uuid}")
        if self._card is None:
            self._own = _ask("DeviceGetHandleByUUID", f"MIG-{uuid}")
            self._card = _ask("DeviceGetDeviceHandleFromMigDeviceHandle", self._own)
        elif _slices(self._card):
            # Some drivers name a slice by its card, whose processes are those of every slice.
            self._own = None

    def processes(self) -> int:
        return len(_ask("DeviceGetComputeRunningProcesses", self._own) or ())

    def mhz(self) -> int | None:
        return _ask("DeviceGetClockInfo", self._card, _SM_CLOCK)  # type: ignore[no-any-return]

    def most_mhz(self) -> int | None:
        return _ask("DeviceGetMaxClockInfo", self._card, _SM_CLOCK)  # type: ignore[no-any-return]

    def is_throttled(self) -> bool:
        """This stays true for half a second after the clock has recovered."""
        bits = _ask("DeviceGetCurrentClocksEventReasons", self._card)
        if bits is None:
            bits = _ask("DeviceGetCurrentClocksThrottleReasons", self._card) or 0
        return bool(bits & _THROTTLES)


if __name__ == "__main__":
    print(json.dumps(listing()))
