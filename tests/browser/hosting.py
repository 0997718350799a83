"""A static host at its plainest: on loopback, under a sub-path, with no directory indexes."""

import contextlib
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PREFIX = "/some/sub-path/"


@contextlib.contextmanager
def hosted(folder: Path):
    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def do_GET(self):
            inside = self.path.startswith(PREFIX)
            self.path = "/" + self.path.removeprefix(PREFIX)
            if inside and Path(self.translate_path(self.path)).is_file():
                with contextlib.suppress(ConnectionError):
                    super().do_GET()
            else:
                self.send_error(404)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        finally:
            server.shutdown()
            thread.join()
