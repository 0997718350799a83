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
from io import BytesIO
from pathlib import Path
from typing import IO, Any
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
_SECONDS_BETWEEN_EVENTS, _HEARTBEAT_SECONDS = 0.2, 15
_ALWAYS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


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


def _asset(name: str) -> IO[bytes]:
    return (resources.files(__package__) / name).open("rb")


def _content_type(name: str) -> str:
    suffix = f".{name.rpartition('.')[2].lower()}"
    guessed = mimetypes.guess_type(f"file{suffix}")[0] or "application/octet-stream"
    kind = "text/plain" if suffix in _TEXT else guessed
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
        name = f"{path[1:]}index.html" if path.endswith("/") else path[1:]
        if not _OUR_HOST.fullmatch(self.headers.get("Host", "")):
            self._send(BytesIO(b"Open the preview at localhost.\n"), ".txt", HTTPStatus.FORBIDDEN)
        elif name == f"{_PREVIEW_FOLDER}events":
            self._send_events()
        elif name in (f"{_PREVIEW_FOLDER}preview.js", f"{_PREVIEW_FOLDER}preview.css"):
            self._send(_asset(name.removeprefix(_PREVIEW_FOLDER)), name)
        else:
            self._send_site(name)

    do_HEAD = do_GET

    def _send_site(self, name: str) -> None:
        # Read first: a page that is older than its version would never be reloaded.
        version = self.server.state.snapshot.version
        try:
            file = _open_within(self.server.folder, name)
        except IsADirectoryError:
            self._begin(HTTPStatus.FOUND, {"Location": quote(f"/{name}/")})
        except OSError:
            page = _with_preview(_asset("missing.html"), version)
            self._send(page, ".html", HTTPStatus.NOT_FOUND)
        else:
            is_page = name.endswith(".html") and not _ARTIFACT.match(name)
            self._send(_with_preview(file, version) if is_page else file, name)

    def _send_events(self) -> None:
        self._begin(HTTPStatus.OK, {"Content-Type": "text/event-stream"})
        state, snapshot = self.server.state, None
        while self.command == "GET" and (snapshot := state.wait(snapshot, _HEARTBEAT_SECONDS)):
            shown = msgspec.structs.replace(snapshot, output=text_to_html(snapshot.output))
            self.wfile.write(b"retry: 500\ndata: " + msgspec.json.encode(shown) + b"\n\n")
            time.sleep(_SECONDS_BETWEEN_EVENTS)

    def _send(self, file: IO[bytes], name: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        with file:
            size = str(file.seek(0, os.SEEK_END))
            self._begin(status, {"Content-Type": _content_type(name), "Content-Length": size})
            if self.command == "GET":
                file.seek(0)
                shutil.copyfileobj(file, self.wfile)

    def _begin(self, status: HTTPStatus, headers: dict[str, str]) -> None:
        self.send_response(status)
        for header, value in (headers | _ALWAYS).items():
            self.send_header(header, value)
        self.end_headers()


def _open_within(folder: Path, name: str) -> IO[bytes]:
    """Nothing outside the site, and no dotfile that is only kept there, such as `.git`."""
    real = Path(os.path.realpath(folder / name)) if is_safe_name(name) else folder.parent
    if not real.is_relative_to(folder) or not (real.is_file() or real.is_dir()):
        raise FileNotFoundError
    spellings = (name, real.relative_to(folder).as_posix())
    if any("/." in f"/{text}" and not text.startswith("_runs/") for text in spellings):
        raise FileNotFoundError
    return real.open("rb")


def _with_preview(page: IO[bytes], version: str) -> IO[bytes]:
    """In the head, where no element that an author has left open can swallow it."""
    tag = f'<script defer src="/{_PREVIEW_FOLDER}preview.js" data-version="{version}"></script>'
    with page:
        before, end, after = page.read().partition(b"</head>")
    return BytesIO(before + tag.encode() + end + after)
