"""The lines at the foot of a terminal that show what is running."""

import time

import msgspec
from rich.console import Group
from rich.live import Live
from rich.text import Text

from site_builder.cli.say import plain


class _RunningCell(msgspec.Struct):
    title: str
    began: float
    stage: str = "starting"
    last_line: str = ""


class LiveView:
    def __init__(self) -> None:
        self._cells: dict[str, _RunningCell] = {}
        self.footer = ""
        # Drawing takes processor time from the benchmark, so it is rare.
        self._live = Live(
            get_renderable=self._draw,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def add(self, name: str, title: str) -> None:
        self._cells[name] = _RunningCell(title, time.monotonic())

    def update(self, name: str, channel: str, text: str) -> None:
        cell = self._cells[name]
        if channel == "stage":
            cell.stage, cell.last_line = text, ""
        elif lines := text[-2000:].strip().splitlines():
            cell.last_line = lines[-1]

    def remove(self, name: str) -> None:
        del self._cells[name]

    def show(self) -> None:
        if self._cells or self.footer:
            self._live.start(refresh=True)

    def hide(self) -> None:
        self._live.stop()

    def _draw(self) -> Group:
        lines = [Text(self.footer, style="cyan")] if self.footer else []
        for cell in list(self._cells.values()):
            clock = f"  {cell.stage}, {time.monotonic() - cell.began:.0f} s"
            lines.append(Text.assemble(cell.title, (clock, "cyan")))
            lines.append(Text(f"  {plain(Text.from_ansi(cell.last_line).plain)}", style="dim"))
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        return Group(*lines)
