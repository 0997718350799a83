"""Asking a program a question, when it may be absent, broken or stuck."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

PATIENCE_SECONDS = 10


class ProgramOutput(NamedTuple):
    text: str
    fault: str = ""
    """Why there is no answer, to follow the program's name."""


def ask(
    command: Sequence[str], patience: float = PATIENCE_SECONDS, env: Mapping[str, str] | None = None
) -> ProgramOutput:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            env=env,
        )
    except FileNotFoundError:
        return ProgramOutput("", "was not found")
    except OSError as error:
        return ProgramOutput("", f"could not start: {error.strerror}")
    except ValueError as error:
        return ProgramOutput("", f"could not start: {error}")
    try:
        out, err = (data.decode(errors="replace") for data in process.communicate(None, patience))
    except subprocess.TimeoutExpired:
        return ProgramOutput("", f"gave no answer in {patience:g} s")
    finally:
        if process.returncode is None:
            _abandon(process)
    if process.returncode:
        said = " ".join((err or out).split())[:500]
        detail = f": {said}" if said else ""
        return ProgramOutput("", f"failed with status {process.returncode}{detail}")
    return ProgramOutput(out)


def _abandon(process: "subprocess.Popen[bytes]") -> None:
    """A program that is stuck in a driver cannot be killed, so do not wait long for it."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate(None, 1)
