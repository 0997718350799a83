"""A project in which the command line runs in this process, and a web server for its site."""

import contextlib
import csv
import functools
import http.server
import io
import json
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from site_builder.cli import main
from site_builder.store import Store
from site_builder.store.records import read_run_records

SHARED = Path(__file__).parents[2].parent / "shared"
needs_shared = pytest.mark.skipif(
    not (SHARED / "data" / "kernelindex").is_dir(),
    reason="needs other projects' files in ../shared",
)


class Desk:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.store = Store(root / "results")
        root.mkdir()

    def write(self, name: str, content) -> str:
        """Text and bytes as they are, a list as JSON Lines, anything else as JSON."""
        if isinstance(content, list):
            content = "".join(json.dumps(line) + "\n" for line in content)
        elif isinstance(content, dict):
            content = json.dumps(content, indent=1)
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def run(self, *arguments, status: int | None = 0):
        with contextlib.chdir(self.root):
            result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return result

    def take(self, name: str, content) -> str:
        return self.run("import", self.write(name, content)).stdout

    def refusal(self, *paths) -> str:
        """The message with which an import is refused, having left the store as it was."""
        before = self.files()
        message = self.run("import", *paths, status=1).stderr
        assert self.files() == before
        return message

    def files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.store.root.rglob("*") if path.is_file()}

    def runs(self):
        runs, problems = self.store.load()
        assert not problems
        return runs

    def records(self):
        return [record for run in self.runs() for record in read_run_records(self.store, run)]

    def export(self, kind: str) -> bytes:
        return self.run("export", "--format", kind).stdout_bytes

    def table(self) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.export("csv").decode("utf-8-sig"), newline="")))


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if "/moved-to/" in self.path:
            self.send_response(302)
            self.send_header("Location", self.path.partition("/moved-to/")[2].replace("%3A", ":"))
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve(folder: Path):
    """`/moved-to/X` redirects to X."""
    handler = functools.partial(_Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
