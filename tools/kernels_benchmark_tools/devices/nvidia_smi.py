"""What NVIDIA's own program says about a card."""

import re
import subprocess
import threading
from contextlib import suppress

PROGRAM = "nvidia-smi"
POLL_MS = 100
_PATIENCE_SECONDS = 5
_PLAIN = "--format=csv,noheader"


def ask(*arguments: str) -> str:
    """Empty if it cannot say."""
    command = [PROGRAM, *arguments, _PLAIN]
    try:
        return subprocess.check_output(
            command, text=True, timeout=_PATIENCE_SECONDS, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.SubprocessError):
        return ""


def first_card() -> tuple[str, str] | None:
    """Its name, and the driver's version."""
    listed = ask("--query-gpu=name,memory.total,driver_version")
    found = re.search(r"(?m)^([^|\n]+), [^,\n]+, ([^,\n]+)$", listed)
    return (found[1], found[2].strip()) if found else None


class Poll:
    """Asks again and again until stopped. One process does, since each start is slow."""

    def __init__(self, *arguments: str) -> None:
        self._command = [PROGRAM, *arguments, _PLAIN, f"--loop-ms={POLL_MS}"]
        self._answers: list[str] = []
        self._process: subprocess.Popen[str] | None = None
        self._started, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()
        self._started.wait(_PATIENCE_SECONDS)

    def stop(self) -> list[str]:
        self._stopped.set()
        if self._process:
            self._process.terminate()
        self._thread.join(_PATIENCE_SECONDS)
        return self._answers

    def _read(self) -> None:
        with suppress(OSError):
            while self._read_until_it_ends() and not self._stopped.wait(POLL_MS / 1000):
                pass
        self._started.set()

    def _read_until_it_ends(self) -> bool:
        """Whether it ended well, and may be started again."""
        with subprocess.Popen(
            self._command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            self._process = process
            for line in process.stdout or ():
                self._answers.append(line)
                self._started.set()
                if self._stopped.is_set():
                    process.terminate()
        self._started.set()
        return process.returncode == 0
