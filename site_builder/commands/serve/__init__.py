"""The preview. What it adds to a page is added on the way to the browser, never on disk."""

import contextlib
import threading
from collections.abc import Iterator

from site_builder.commands.build.project_state import require_site
from site_builder.commands.serve.server import PreviewServer, listen
from site_builder.commands.serve.state import PreviewState
from site_builder.settings import Project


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
