"""Starts torch's profiler."""

import os
from typing import Any

import torch


def profiler(device: str | None, *, profile_memory: bool = False) -> Any:
    """The profiler beneath `torch.profiler`, which would spend seconds importing the compiler."""
    # Kineto otherwise writes two lines to stderr for each profile.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    start: Any = torch.autograd.profiler.profile
    return start(use_kineto=True, use_device=device, profile_memory=profile_memory)
