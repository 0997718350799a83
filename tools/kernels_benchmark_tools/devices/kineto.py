"""Starts torch's profiler."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import torch

from ..timing.timestamps import Activity

profiled: set[str | None] = set()
"""The kinds of device that this process has profiled. On a card, launches stay slower for good."""


def profiler(device: str | None, **options: bool) -> Any:
    """The profiler beneath `torch.profiler`, which would spend seconds importing the compiler."""
    # Kineto otherwise writes two lines to stderr for each profile.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    start: Any = torch.autograd.profiler.profile
    session = start(use_kineto=True, use_device=device, **options)
    profiled.add(device)
    return session


def trace(device: str, work: Callable[[], None]) -> list[Activity]:
    """Nothing if the profiler cannot start. What `work` raises is passed on."""
    session = None
    with ExitStack() as stack:
        # Starting a second profile would spoil the caller's own.
        if not torch.autograd._profiler_enabled():  # type: ignore[attr-defined]
            # Torch raises AssertionError where it was built without a tracing library.
            with suppress(RuntimeError, AssertionError):
                session = stack.enter_context(profiler(device, use_cpu=False))
        work()
    return [_activity(event) for event in session.kineto_results.events()] if session else []


def _activity(event: Any) -> Activity:
    on_device = event.device_type().name != "CPU"
    return Activity(
        event.name(), on_device, event.correlation_id(), event.start_ns(), event.end_ns()
    )
