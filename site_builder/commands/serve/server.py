"""The HTTP server: loopback only, and nothing but the site."""

import contextlib
import errno
import mimetypes
import os
import re
import shutil
import socketserver
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from site_builder.commands.build.project_state import require_site
from site_builder.commands.serve.state import PreviewState
from site_builder.errors import UsageError
from site_builder.render.listings.terminal import text_to_html
from site_builder.settings import Project
from site_builder.support.files import is_safe_name

DEFAULT_PORT = 8000
# Another name means that a stranger's page has pointed its own name at this machine. Any port
# will do, as a tunnel may change it.
_OUR_HOST = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?", re.IGNORECASE)
_PREVIEW_FOLDER = ".preview/"
_ARTIFACT = re.compile(r"_runs/[^/]+/|(?:.*/)?artifacts/[^/]+/")
_TEXT = {".py", ".jsonl", ".log", ".txt", ".md", ".toml", ".cpp", ".h", ".cu", ".cuh"}
_SECONDS_BETWEEN_EVENTS = 0.2
_SECONDS_BETWEEN_HEARTBEATS = 15


class PreviewServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, port: int, folder: Path, state: PreviewState) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.folder, self.state = folder, state

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/"


def listen(port: int | None, folder: Path, state: PreviewState) -> PreviewServer:
    """With no port chosen, take the usual one or, if that is in use, any that is free."""
    wanted = DEFAULT_PORT if port is None else port
    try:
        return PreviewServer(wanted, folder, state)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(0, folder, state)
        raise UsageError(
            f"Cannot listen on port {wanted}: {error.strerror}. "
            "Give --port another number, or 0 for any that is free."
        ) from None


@contextlib.contextmanager
def serving(project: Project, port: int | None) -> Iterator[PreviewServer]:
    """Answer browsers for as long as the block lasts. A `PreviewSession` does the building."""
    require_site(project)
    with listen(port, project.output, PreviewState()) as server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield server
        finally:
            server.state.close()
            server.shutdown()


def _asset(name: str) -> bytes:
    return (resources.files(__package__) / name).read_bytes()


def _content_type(name: str) -> str:
    suffix = f".{name.rpartition('.')[2].lower()}"
    if suffix in _TEXT:
        kind = "text/plain"
    else:
        kind = mimetypes.guess_type(f"file{suffix}")[0] or "application/octet-stream"
    return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind


class _Handler(BaseHTTPRequestHandler):
    server: PreviewServer
    timeout = 60

    def handle(self) -> None:
        # The tab was closed, or has moved on.
        with contextlib.suppress(ConnectionError, TimeoutError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal belongs to the build."""

    def do_GET(self) -> None:
        path = unquote(self.path.partition("?")[0])
        name = path[1:]
        if path.endswith("/"):
            name += "index.html"
        if not _OUR_HOST.fullmatch(self.headers.get("Host", "")):
            self._send(b"Open the preview at localhost.\n", ".txt", HTTPStatus.FORBIDDEN)
        elif name == f"{_PREVIEW_FOLDER}events":
            self._send_events()
        elif name in (f"{_PREVIEW_FOLDER}preview.js", f"{_PREVIEW_FOLDER}preview.css"):
            self._send(_asset(name.removeprefix(_PREVIEW_FOLDER)), name)
        else:
            self._send_site(name)

    def do_HEAD(self) -> None:
        self.do_GET()

    def _find(self, name: str) -> Path | None:
        """Nothing outside the site, and no dotfile that is only kept there, such as `.git`."""
        folder = self.server.folder
        if not is_safe_name(name):
            return None
        real = Path(os.path.realpath(folder / name))
        if not real.is_relative_to(folder):
            return None
        spellings = (name, real.relative_to(folder).as_posix())
        hidden = any("/." in f"/{text}" and not text.startswith("_runs/") for text in spellings)
        return None if hidden else real

    def _send_site(self, name: str) -> None:
        # Read first: a page that is older than its version would never be reloaded.
        version = self.server.state.snapshot.version
        path = self._find(name)
        try:
            file = path.open("rb") if path and path.is_file() else None
            is_folder = bool(path and path.is_dir())
        except OSError:
            file, is_folder = None, False
        if is_folder:
            self._send_headers(".txt", 0, HTTPStatus.FOUND, location=quote(f"/{name}/"))
        elif file is None:
            page = _with_preview(_asset("missing.html"), version)
            self._send(page, ".html", HTTPStatus.NOT_FOUND)
        else:
            with file:
                if name.endswith(".html") and not _ARTIFACT.match(name):
                    self._send(_with_preview(file.read(), version), name)
                elif self._send_headers(name, os.fstat(file.fileno()).st_size):
                    shutil.copyfileobj(file, self.wfile)

    def _send_events(self) -> None:
        if not self._send_headers("", None):
            return
        snapshot = None
        while snapshot := self.server.state.wait(snapshot, _SECONDS_BETWEEN_HEARTBEATS):
            shown = msgspec.structs.replace(snapshot, output=text_to_html(snapshot.output))
            self.wfile.write(b"retry: 500\ndata: " + msgspec.json.encode(shown) + b"\n\n")
            time.sleep(_SECONDS_BETWEEN_EVENTS)

    def _send(self, data: bytes, name: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        if self._send_headers(name, len(data), status):
            self.wfile.write(data)

    def _send_headers(
        self, name: str, size: int | None, status: HTTPStatus = HTTPStatus.OK, location: str = ""
    ) -> bool:
        """Send the headers, of an event stream if there is no size. Whether a body is wanted."""
        self.send_response(status)
        headers = {
            "Content-Type": "text/event-stream" if size is None else _content_type(name),
            "Content-Length": "" if size is None else str(size),
            "Location": location,
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "Cross-Origin-Resource-Policy": "same-origin",
        }
        for header, value in headers.items():
            if value:
                self.send_header(header, value)
        self.end_headers()
        return self.command != "HEAD"


def _with_preview(page: bytes, version: str) -> bytes:
    """In the head, where no element that an author has left open can swallow it."""
    tag = f'<script defer src="/{_PREVIEW_FOLDER}preview.js" data-version="{version}"></script>'
    before, end, after = page.partition(b"</head>")
    return before + tag.encode() + end + after
