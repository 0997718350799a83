"""The workloads that `--workload` names. The builder shares this, so it needs no torch."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

WORKLOADS_VARIABLE = "KERNELS_BENCHMARK_WORKLOADS"
"""A JSON list of names."""
LISTING = "The workloads of "
"""How the line starts that tells what there was to choose from."""


def is_named(workload: str, name: str) -> bool:
    """A built-in workload's name starts with its device, which may be left out."""
    return name in (workload, re.sub(r"^(?:cpu|cuda|xpu|mps)_", "", workload))


def selected(operation: str, workloads: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    names = json.loads(os.environ.get(WORKLOADS_VARIABLE, "[]"))
    if not names:
        return list(workloads)
    listed = ", ".join(wl["name"] for wl in workloads)
    print(f"{LISTING}{operation} are {listed}.", file=sys.stderr)
    return [wl for wl in workloads if any(is_named(wl["name"], name) for name in names)]
