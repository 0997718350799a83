"""A Matplotlib back end whose `show` saves each figure as an artifact.

This is a module of the cell's own environment, so it imports nothing of the builder.
"""

from __future__ import annotations

import itertools
import os
import sys
from pathlib import Path
from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

_FOLDER = Path(os.environ.get("SITE_BUILDER_FIGURES", "."))


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        canvas = self.canvas
        if isinstance(canvas, FigureCanvas) and not canvas.is_saved:
            names = (_FOLDER / f"figure-{number}.png" for number in itertools.count(1))
            path = next(name for name in names if not name.exists())
            canvas.figure.savefig(path, bbox_inches="tight")
            FigureCanvas.last_shown = canvas, path

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        """As when a window is closed, the next plot starts a new figure."""
        pyplot = sys.modules["matplotlib.pyplot"]
        for number in pyplot.get_fignums():
            pyplot.figure(number).show()
        pyplot.close("all")


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
    is_saved = False
    last_shown: tuple[FigureCanvas, Path] | None = None

    def print_figure(self, filename: Any, *args: Any, **options: Any) -> Any:
        if self.last_shown and not self.figure.axes:
            # `savefig` after `show` means the figure that was shown, as it does with no display.
            canvas, path = self.last_shown
            path.unlink(missing_ok=True)
            return FigureCanvasAgg.print_figure(canvas, filename, *args, **options)
        self.is_saved |= isinstance(filename, (str, os.PathLike))
        return super().print_figure(filename, *args, **options)
