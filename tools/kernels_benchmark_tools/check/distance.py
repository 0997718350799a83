"""How far apart two answers lie. It is cheap, and only chooses which answers are worth judging."""

import math

import torch
from torch import Tensor

from ..frameworks.base import Arguments
from .answer import Form, Parts, copied, same_bits
from .matrix import sample
from .rules import epsilon

_CHUNK = 2**18
_NEAR_ROUNDINGS, _NEAR = 4, 3e-5
_FAR_ROUNDINGS, _FAR = 12, 0.01


class Repeats:
    """Many answers to the same inputs. Of those that differ, only the farthest need be judged."""

    def __init__(self) -> None:
        self.count = 0
        self.are_same = True
        self._farthest: dict[tuple[int, str], tuple[float, Arguments, Parts]] = {}
        """For each set of values and each part, the answer in which it differs most."""

    def see(self, values: Arguments, got: Parts, accepted: Parts) -> bool:
        """Whether it differs from the answer that has been judged."""
        self.count += 1
        apart, kept = distances(got, accepted), None
        for name, distance in apart.items():
            self.are_same, key = False, (id(values), name)
            if distance > self._farthest.get(key, (0.0,))[0]:
                kept = kept or copied(got)
                self._farthest[key] = distance, values, kept
        return bool(apart)

    def take_farthest(self) -> list[tuple[Arguments, Parts]]:
        answers = {id(got): (values, got) for _, values, got in self._farthest.values()}
        self._farthest = {}
        return list(answers.values())


def distances(got: Parts, other: Parts, usual: Parts | None = None) -> dict[str, float]:
    """For each part that differs, its largest difference as a share of the element.

    Small elements count as ordinary ones do: those of `usual`, or else of `other`.
    """
    sizes = usual or other
    return {
        name: _distance(got.get(name), other.get(name), sizes.get(name))
        for name in {**got, **other}
        if not same_bits(got.get(name), other.get(name))
    }


def are_near(got: Parts, other: Parts, usual: Parts | None = None) -> bool:
    """Whether they differ by no more than a few roundings."""
    return all(
        distance < 1 and distance <= _near(got[name].dtype)
        for name, distance in distances(got, other, usual).items()
    )


def are_far(got: Parts, other: Parts, workload: torch.dtype) -> bool:
    """Whether they differ by more than rounding would ever be allowed to explain."""
    limit = max(_FAR_ROUNDINGS * epsilon(workload), _FAR)
    return any(distance > limit for distance in distances(got, other).values())


def _near(dtype: torch.dtype) -> float:
    return epsilon(dtype) and max(_NEAR_ROUNDINGS * epsilon(dtype), _NEAR)


def _distance(got: object, other: object, usual: object) -> float:
    if not (isinstance(got, Tensor) and isinstance(other, Tensor) and isinstance(usual, Tensor)):
        return math.inf
    if Form.of(got) != Form.of(other):
        return math.inf
    dtype = torch.complex128 if got.is_complex() else torch.float64
    if (got.is_floating_point() and got.itemsize <= 4) or got.device.type == "mps":
        dtype = torch.float32
    sizes = sample(usual).to(dtype).abs()
    ordinary = float(sizes[sizes > 0].nanmedian().nan_to_num(1.0, posinf=1.0))
    largest = []
    size = _CHUNK if got.is_cpu else 64 * _CHUNK
    chunks = (torch.split(each.flatten(), size) for each in (got, other))
    for one, two in zip(*chunks, strict=True):
        ours, theirs = one.to(dtype), two.to(dtype)
        shares = (ours - theirs).abs().div_(theirs.abs().clamp_(min=ordinary))
        if (most := shares.max()).isnan():
            alike = (ours == theirs) | (ours.isnan() & theirs.isnan())
            most = shares.masked_fill_(alike, 0).nan_to_num_(math.inf, math.inf).max()
        largest.append(float(most))
    return max(largest)
