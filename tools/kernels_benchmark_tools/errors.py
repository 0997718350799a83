"""The ways in which the harness stops a cell or a workload."""

import re
import sys
from typing import NoReturn

SKIP_STATUS = 77
# As torch, C++, CUDA, HIP and JAX put it. NVIDIA's libraries say only that they could not start.
_NO_MEMORY = re.compile(
    r"can't allocate memory|out.?of.?memory|MemoryError|bad_alloc|RESOURCE_EXHAUSTED"
    r"|_ALLOC(ATION)?_FAILED|NOT_INITIALIZED when calling `\w+Create",
    re.IGNORECASE,
)


class UsageError(ValueError):
    """A mistake in a call to the harness. The message gives the cause and the remedy."""


class Unsupported(Exception):
    """Raised by an implementation or an operation to have one workload's row skipped."""


class WrongResult(Exception):
    """The implementation does not compute the operation."""


class OperationFailed(Exception):
    """The fault lies in the operation's definition, not in the implementation."""


class BaselineFailed(Exception):
    """The baseline raised or is wrong, which is no fault of the implementation's."""


class TimerFailed(Exception):
    """A device's own timer gives no usable samples, so the wall times must do."""


class Crash(Exception):
    """The implementation ended its process, or left its device unusable."""


class Exited(Exception):
    """The implementation called `sys.exit`."""


class Skip(SystemExit):
    """Ends a cell that cannot run on this machine."""

    def __init__(self, reason: str) -> None:
        super().__init__(SKIP_STATUS)
        self.reason = reason


def describe(error: BaseException) -> str:
    """An exception in one line."""
    name = type(error).__name__
    lines = str(error).strip().splitlines()
    return f"{name}: {lines[0]}" if lines else name


def says_out_of_memory(message: str) -> bool:
    return bool(_NO_MEMORY.search(message))


def skip(reason: str) -> NoReturn:
    """End a cell that cannot run on this machine. The builder shows the reason on its page."""
    sys.stdout.flush()
    reason = " ".join(reason.split())
    print(reason, file=sys.stderr, flush=True)
    raise Skip(reason)
