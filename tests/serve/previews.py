"""A running `site-builder serve`, for tests."""

import contextlib
import http.client
import json
import re
import signal

from tests.support import wait_until


class Preview:
    def __init__(self, process, log):
        self.process, self._log = process, log
        self.port = int(wait_until(lambda: re.search(r"127\.0\.0\.1:(\d+)/", self.said))[1])
        self.url = f"http://127.0.0.1:{self.port}/"

    @property
    def said(self):
        text = self._log.read_text()
        assert self.process.poll() is None, text
        return text

    def _ask(self, path):
        assert "Traceback" not in self.said
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("GET", path)
        return connection.getresponse()

    def page(self, slug):
        with self._ask(f"/{slug}.html") as response:
            return response.read().decode()

    def view(self):
        with self._ask("/.preview/events") as events:
            return next(json.loads(line[5:]) for line in events if line.startswith(b"data:"))

    def notices(self):
        return " ".join(notice["text"] for notice in self.view()["notices"])

    def shows(self, slug, text):
        wait_until(lambda: text in self.page(slug))

    def settle(self):
        wait_until(lambda: not self.view()["activity"])


@contextlib.contextmanager
def serving(site, *arguments):
    """The log is in the project, where a preview that rebuilt for any change would never rest."""
    log = site.root / "serve.log"
    with log.open("w") as file:
        process = site.start("serve", "--port", 0, *arguments, stdout=file)
    try:
        yield Preview(process, log)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(60)
    assert (process.returncode, "Traceback" in log.read_text()) == (0, False), log.read_text()


def waits_for(gate, says="waiting"):
    """A cell that prints its process id and then waits until the file `gate` exists."""
    return f"""
        import os, time
        print({says!r}, os.getpid())
        while not os.path.exists({str(gate)!r}):
            time.sleep(0.02)
        print("through", "the", "gate")
    """
