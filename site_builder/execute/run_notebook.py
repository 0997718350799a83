"""Runs a Jupyter notebook's code cells in IPython, and writes down what each one shows.

    python run_notebook.py CODE MARKER OUTPUTS

This is a program of the cell's own environment, so it imports nothing of the builder. It starts no
kernel: the code runs in this process, as a script's would, and so it can play in a match.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, TextIO

from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

_IMAGES = {"image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpg", "image/gif": "gif"}
_TEXTS = ("text/html", "text/markdown", "text/latex", "text/plain")
_MOST_PRINTED = 200_000
"""Characters of one code cell. The run's log has the rest."""


class Outputs:
    """One JSON object a line, so that a notebook which is ended leaves what it had shown."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"")
        self._path = path
        self._cell = self._images = self._printed = 0
        self._pending = {"stdout": "", "stderr": ""}
        self.removed = False
        """The present cell shows nothing but its errors, here or in the log."""

    def begin(self, cell: int, *, removed: bool) -> None:
        self.flush()
        self._cell, self._printed, self.removed = cell, 0, removed

    def print(self, stream: str, text: str) -> None:
        """By whole lines, since a secret that was written in pieces could not be masked."""
        if self._printed > _MOST_PRINTED:
            return
        self._printed += len(text)
        if self._printed > _MOST_PRINTED:
            text = text[:_MOST_PRINTED].rpartition("\n")[0] + "\n… the rest is in the log …\n"
        lines, end, self._pending[stream] = (self._pending[stream] + text).rpartition("\n")
        if end:
            self._write({"kind": stream, "text": lines + end})

    def show(self, data: dict[str, Any], **more: Any) -> None:
        if self.removed:
            return
        image = next((self._save(mime, data[mime]) for mime in _IMAGES if mime in data), "")
        texts = {mime: str(data[mime]) for mime in _TEXTS if mime in data}
        self.add({"kind": "display", "image": image, "data": texts, **more})

    def add(self, output: dict[str, Any]) -> None:
        self.flush()
        self._write(output)

    def flush(self) -> None:
        for stream, text in self._pending.items():
            if text:
                self._write({"kind": stream, "text": text})
                self._pending[stream] = ""

    def _save(self, mime: str, content: str | bytes) -> str:
        if isinstance(content, str):
            content = content.encode() if _IMAGES[mime] == "svg" else base64.b64decode(content)
        self._images += 1
        name = f"figure-{self._images}.{_IMAGES[mime]}"
        self._path.with_name(name).write_bytes(content)
        return name

    def _write(self, output: dict[str, Any]) -> None:
        with self._path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(json.dumps({"cell": self._cell, **output}, ensure_ascii=False) + "\n")


class _Tee:
    """What is printed belongs to its code cell, and to the run's log too."""

    def __init__(self, name: str, stream: TextIO, outputs: Outputs) -> None:
        self._name, self._stream, self._outputs = name, stream, outputs

    def write(self, text: str) -> int:
        if self._outputs.removed:
            return len(text)
        written = self._stream.write(text)
        self._outputs.print(self._name, text)
        return written

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Publisher(DisplayPublisher):
    shell: Any

    def publish(self, data: Any, *_: Any, transient: Any = None, **options: Any) -> None:
        handle = str((transient or {}).get("display_id") or "")
        self.shell.outputs.show(data, handle=handle, update=bool(options.get("update")))

    def clear_output(self, wait: bool = False) -> None:
        self.shell.outputs.add({"kind": "clear"})


class _LastValue(DisplayHook):
    shell: Any

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        self.shell.outputs.show(format_dict)


class _Shell(InteractiveShell):
    outputs: Outputs
    error: BaseException | None = None
    """The present cell's first. Magics such as `%%capture` and `%run` show one, and go on."""
    expects_error = False

    def enable_gui(self, gui: Any = None) -> None:
        """`%matplotlib inline` asks for this, and needs no event loop."""

    def showtraceback(self, *arguments: Any, **options: Any) -> None:
        self.error = self.error or sys.exc_info()[1]
        super().showtraceback(*arguments, **options)

    def showsyntaxerror(self, *arguments: Any, **options: Any) -> None:
        self.error = self.error or sys.exc_info()[1]
        super().showsyntaxerror(*arguments, **options)  # type: ignore[no-untyped-call]

    def show_usage_error(self, exc: Exception) -> None:
        self._showtraceback(type(exc), exc, [f"UsageError: {exc}"])

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        if isinstance(evalue, SystemExit) or (self.expects_error and self.outputs.removed):
            return
        text = self.InteractiveTB.stb2text(stb)
        self.outputs.add({"kind": "error", "text": text})
        if not self.expects_error:
            print(text, file=sys.__stderr__)


@contextlib.contextmanager
def _as_running(loop: asyncio.AbstractEventLoop | None) -> Iterator[None]:
    """In Jupyter a loop runs around every cell, so that any cell can start a task."""
    before = asyncio._get_running_loop()
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(before)


def _await(coroutine: Any) -> Any:
    with _as_running(None):
        return get_asyncio_loop().run_until_complete(coroutine)  # type: ignore[no-untyped-call]


def _wants_a_loop(code: str) -> bool:
    """A notebook that runs a loop of its own, as a script would, cannot do so inside another."""
    runs_its_own = re.search(r"\b(asyncio\.run|run_until_complete|run_forever)\(", code)
    return bool(re.search(r"\b(asyncio|await)\b", code)) and not runs_its_own


def _start_shell(script: Path, outputs: Outputs) -> _Shell:
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    warnings.filterwarnings("ignore", "To exit: use")
    sys.argv, sys.path[0] = [str(script)], str(script.parent)
    shell = _Shell.instance(
        config=Config({"HistoryManager": {"enabled": False}}),
        ipython_dir=str(Path(__file__).parent),
        display_pub_class=_Publisher,
        displayhook_class=_LastValue,
        colors="nocolor",
        xmode="Plain",
        loop_runner=_await,
    )
    shell.outputs = outputs
    shell.user_ns["__file__"] = str(script)
    # Without this, each process that `multiprocessing` spawns would run `__file__` again.
    shell.user_ns["__spec__"] = ModuleSpec("__main__", None)
    return shell


def main(script_path: str, marker: str, outputs_path: str) -> None:
    script = Path(script_path)
    outputs = Outputs(script.parent / outputs_path)
    sys.stdout = _Tee("stdout", sys.stdout, outputs)
    sys.stderr = _Tee("stderr", sys.stderr, outputs)
    shell = _start_shell(script, outputs)
    code = script.read_text("utf-8")
    loop = get_asyncio_loop() if _wants_a_loop(code) else None  # type: ignore[no-untyped-call]
    markers = re.findall(marker, code)
    for number, source in enumerate(re.split(marker, code)[1:], 1):
        tags = markers[number - 1].split()
        if "skip-execution" in tags:
            continue
        outputs.begin(number, removed="remove-output" in tags)
        shell.error, shell.expects_error = None, "raises-exception" in tags
        # Tracebacks name a cell by this count.
        shell.execution_count = number
        with _as_running(loop):
            result = shell.run_cell(source, store_history=True)  # type: ignore[no-untyped-call]
        if loop:
            # The tasks that the cell started take their first steps.
            _await(asyncio.sleep(0))
        outputs.flush()
        error = shell.error or result.error_before_exec or result.error_in_exec
        if error is not None and not shell.expects_error:
            outputs.add({"kind": "stop"})
            raise error if isinstance(error, SystemExit) else SystemExit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
