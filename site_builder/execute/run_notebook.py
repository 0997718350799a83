"""Runs a Jupyter notebook's code cells in IPython, and writes down what each one shows.

    python run_notebook.py CODE MARKER OUTPUTS

This is a program of the cell's own environment, so it imports nothing of the builder. It starts no
kernel: the code runs in this process, as a script's would, and so it can play in a match.
"""

from __future__ import annotations

import base64
import json
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any, TextIO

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

    def begin(self, cell: int) -> None:
        self.flush()
        self._cell, self._printed = cell, 0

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

    def enable_gui(self, gui: Any = None) -> None:
        """`%matplotlib inline` asks for this, and needs no event loop."""

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        if not isinstance(evalue, SystemExit):
            text = self.InteractiveTB.stb2text(stb)
            self.outputs.add({"kind": "error", "text": text})
            print(text, file=sys.__stderr__)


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
    )
    shell.outputs = outputs
    shell.user_ns["__file__"] = str(script)
    return shell


def main(code: str, marker: str, outputs_path: str) -> None:
    script = Path(code)
    outputs = Outputs(script.parent / outputs_path)
    sys.stdout = _Tee("stdout", sys.stdout, outputs)
    sys.stderr = _Tee("stderr", sys.stderr, outputs)
    shell = _start_shell(script, outputs)
    for number, source in enumerate(re.split(marker, script.read_text("utf-8"))[1:], 1):
        outputs.begin(number)
        result = shell.run_cell(source, store_history=True)  # type: ignore[no-untyped-call]
        outputs.flush()
        error = result.error_before_exec or result.error_in_exec
        if error is not None:
            outputs.add({"kind": "stop"})
            raise error if isinstance(error, SystemExit) else SystemExit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
