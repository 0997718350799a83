"""The lines at the foot of a terminal that show what is running."""

import time

import msgspec
from rich.console import Group
from rich.live import Live
from rich.text import Text

from site_builder.cli.say import plain


class _Row(msgspec.Struct):
    title: str
    began: float
    stage: str = "starting"
    said: str = ""


class LiveView:
    def __init__(self) -> None:
        self._rows: dict[str, _Row] = {}
        # Drawing takes processor time from the benchmark, so it is rare.
        self._live = Live(
            get_renderable=self._draw,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def add(self, name: str, title: str) -> None:
        self._rows[name] = _Row(title, time.monotonic())

    def update(self, name: str, channel: str, text: str) -> None:
        row = self._rows[name]
        if channel == "stage":
            row.stage, row.said = text, ""
        elif lines := text[-2000:].strip().splitlines():
            row.said = lines[-1]

    def remove(self, name: str) -> None:
        del self._rows[name]

    def show(self) -> None:
        if self._rows:
            self._live.start(refresh=True)

    def hide(self) -> None:
        self._live.stop()

    def _draw(self) -> Group:
        lines = []
        for row in list(self._rows.values()):
            clock = f"  {row.stage}, {time.monotonic() - row.began:.0f} s"
            lines.append(Text.assemble(row.title, (clock, "cyan")))
            lines.append(Text(f"  {plain(Text.from_ansi(row.said).plain)}", style="dim"))
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        return Group(*lines)
