"""Telling workloads apart, and putting them in order."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec

from site_builder.model.record import Workload
from site_builder.support.grouping import grouped

WorkloadKey = str
"""A workload's name and axes."""

_NUMBER = re.compile(r"([0-9]{1,18})")


def key_of(workload: Workload) -> WorkloadKey:
    return msgspec.json.encode([workload.name, workload.axes], order="sorted").decode()


def alphabetical(name: str) -> tuple[list[str], str]:
    """A sort key under which `problem 9` comes before `problem 10`."""
    parts = _NUMBER.split(name.casefold())
    parts[1::2] = [number.zfill(18) for number in parts[1::2]]
    return parts, name


def natural_order(lists: Iterable[Mapping[WorkloadKey, Workload]]) -> list[WorkloadKey]:
    """Words keep the author's order (small, medium, large), and numbers ascend (768, 1024)."""
    longest_first = sorted(lists, key=len, reverse=True)
    names = {key: workload.name for found in longest_first for key, workload in found.items()}
    numbered = all(name[0].isdigit() for name in names.values())
    patterns: dict[tuple[str, ...], int] = {}

    def order(key: WorkloadKey) -> tuple[int, list[int]]:
        parts = _NUMBER.split(names[key])
        words = () if numbered else tuple(parts[::2])
        return patterns.setdefault(words, len(patterns)), [int(part) for part in parts[1::2]]

    return sorted(names, key=order)


def unique_names(workloads: Mapping[WorkloadKey, Workload]) -> dict[WorkloadKey, str]:
    """Names, with the axes that differ where several workloads have one name."""
    namesakes = grouped((workload.name, key) for key, workload in workloads.items())
    names = {key: name for name, keys in namesakes.items() for key in keys}
    for name, keys in (pair for pair in namesakes.items() if len(pair[1]) > 1):
        axes = {key: [f"{k}={v!r}" for k, v in workloads[key].axes.items()] for key in keys}
        uses = Counter(axis for of_one in axes.values() for axis in of_one)
        for key in keys:
            own = ", ".join(axis for axis in axes[key] if uses[axis] < len(keys))
            names[key] = f"{name} ({own})" if own else name
    return names
