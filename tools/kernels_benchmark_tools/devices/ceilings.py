"""The most that a device was seen to do: bandwidth by working set, and arithmetic by dtype.

They are measured once for each kind of machine and thread count, and kept in the user's cache.
"""

import hashlib
import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..caller import user_cache
from ..frameworks import torch_flags
from ..timing.timers import Timer, no_arguments
from . import host
from .base import Device

METHOD = (
    "Bandwidth is the bytes read and written by a copy between two tensors, which together are "
    "the working set. Arithmetic is that of torch's product of square matrices, at the best of "
    "several sizes. Each is the best of 5 rounds' medians, on the benchmarks' own timer."
)
ROUNDS, SAMPLES = 5, 5
_LEAST_SET, _MOST_SET = 2**12, 2**29
_LONG_MS = 4.0
"""A longer call needs fewer samples, and a product that takes so long is large enough."""
_LEAST_SIDE, _MOST_SIDE = 128, 8192
_TRIES = 2
TF32 = "tfloat32"

Ceilings = dict[str, Any]
_known: dict[Path, Ceilings] = {}


def ceilings(device: Device, dtypes: set[str], *, wall: bool = False) -> Ceilings:
    """With the arithmetic of these dtypes and of float32. None stands for one that torch lacks."""
    timer = device.wall_timer() if wall else device.timers().usable[0]
    path = _path(device, timer)
    found = _known.get(path) or _read(path)
    wanted = {*dtypes, "float32", *([TF32] if device.torch_type == "cuda" else [])}
    if not found or not wanted <= found["arithmetic"].keys():
        found = _extended(found, device, timer, wanted)
        if not found["disturbed"]:
            _write(path, found)
    _known[path] = found
    return found


def _extended(known: Ceilings | None, device: Device, timer: Timer, dtypes: set[str]) -> Ceilings:
    """What other work disturbed is measured once more, and then marked."""
    arithmetic = known["arithmetic"] if known else {}
    in_force = torch_flags.read()
    torch_flags.apply(torch_flags.for_reference(in_force))
    try:
        for _ in range(_TRIES):
            findings = device.watch()
            bandwidth = known["bandwidth"] if known else _bandwidths(device, timer)
            more = {name: _arithmetic(device, timer, name) for name in dtypes - arithmetic.keys()}
            disturbed = any(warning.code == "busy_device" for warning in findings())
            if not disturbed:
                break
    finally:
        torch_flags.apply(in_force)
    return {
        "method": METHOD,
        "measured": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "torch": str(torch.__version__),
        "disturbed": disturbed or bool(known and known["disturbed"]),
        "bandwidth": bandwidth,
        "arithmetic": dict(sorted((arithmetic | more).items())),
    }


def _bandwidths(device: Device, timer: Timer) -> list[list[float]]:
    """Pairs of a working set and its bytes a second. The rounds are spread over the whole time."""
    most = min(_MOST_SET, (host.free_bytes() or 4 * _MOST_SET) // 4)
    sizes = [2**power for power in range(_LEAST_SET.bit_length() - 1, most.bit_length())]
    arena = torch.ones(sizes[-1] // 4, dtype=torch.float32, device=device.torch_device)
    best = dict.fromkeys(sizes, 0.0)
    for number in range(ROUNDS):
        for size in sizes:
            # Each round has other pages, which fight for other cache lines.
            start = number * (len(arena) - size // 4) // ROUNDS // 1024 * 1024
            source, target = arena[start : start + size // 4].chunk(2)
            best[size] = max(best[size], size / _seconds(timer, partial(target.copy_, source)))
    return [[size, _rounded(rate)] for size, rate in best.items()]


def _arithmetic(device: Device, timer: Timer, name: str) -> float | None:
    """Operations a second."""
    torch.set_float32_matmul_precision("high" if name == TF32 else "highest")
    best, side = 0.0, _LEAST_SIDE
    while side <= _MOST_SIDE:
        try:
            product = _product(name, side, device.torch_device)
            seconds = min(_seconds(timer, product) for _ in range(ROUNDS))
        except RuntimeError:
            break
        best = max(best, 2 * side**3 / seconds)
        if seconds > _LONG_MS / 1e3:
            break
        side *= 2
    return _rounded(best) or None


def _product(name: str, side: int, device: torch.device) -> Callable[[], object]:
    """Of random values, since a card that multiplies constants draws less power and runs faster."""
    dtype = torch.float32 if name == TF32 else getattr(torch, name)
    values = torch.rand(2, side, side, device=device, dtype=torch.float32) * 2 - 1
    left, right = (values if dtype.is_floating_point else values * 127).to(dtype)
    return partial(torch._int_mm if dtype == torch.int8 else torch.mm, left, right.T)


def _seconds(timer: Timer, call: Callable[[], object]) -> float:
    def median(batch: int, count: int) -> float:
        for _ in range(ROUNDS):
            samples = timer.samples(call, no_arguments, batch, count)
            if times := [each.ms for each in samples if not each.flaw]:
                return statistics.median(times)
        raise RuntimeError(f"the {timer.name} timer gave no usable sample")

    if median(1, 1) > _LONG_MS:
        return median(1, 1) / 1e3
    batch = 1 if timer.cold_cache else max(1, int(timer.min_sample_ms / median(3, 1)))
    return median(batch, SAMPLES) / 1e3


def _rounded(rate: float) -> float:
    return float(f"{rate:.4g}")


def _path(device: Device, timer: Timer) -> Path:
    identity = [METHOD, device.describe(), host.cpu_name(), os.cpu_count(), torch.get_num_threads()]
    if device.has_own_timer:
        identity.append(timer.name)
    name = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    return user_cache() / "ceilings" / f"{device.backend}-{name}.json"


def _read(path: Path) -> Ceilings | None:
    """A file that is missing or damaged is measured anew."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        found: Ceilings = json.loads(path.read_bytes())
        rates = [*dict(found["bandwidth"]).values(), *filter(None, found["arithmetic"].values())]
        if min(rates) > 0 and found["bandwidth"] and not found["disturbed"]:
            return found
    return None


def _write(path: Path, found: Ceilings) -> None:
    """Without a cache to write to, the next process measures them again."""
    draft = path.with_suffix(f".{os.getpid()}.part")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(found))
        draft.replace(path)
