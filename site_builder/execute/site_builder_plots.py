"""Makes Matplotlib's `show` save each figure as an artifact, whichever back end a cell chooses.

`watcher.py` imports this as each Python of the cell starts. So it imports nothing of the builder,
and nothing that Python has not loaded already, until the cell imports `pyplot`.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = ""
_PICTURES = (".avif", ".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp")


def save_in(folder: str) -> None:
    global _FOLDER
    _FOLDER = os.path.join(os.path.realpath(folder), "")


def _is_on_the_page(file: object) -> bool:
    if not isinstance(file, (str, os.PathLike)):
        return False
    path = os.path.realpath(file)
    hidden = f"{os.sep}." in path[len(_FOLDER) - 1 :]
    suffix = os.path.splitext(path)[1].lower() or ".png"
    return path.startswith(_FOLDER) and not hidden and suffix in _PICTURES


def _new_name() -> str:
    number = 1
    while os.path.exists(path := f"{_FOLDER}figure-{number}.png"):
        number += 1
    return path


def _contents(figure: Any) -> list[Any]:
    return [artist for axes in figure.axes for artist in axes.get_children()]


def _picture_of(figure: Any) -> str | None:
    """The file that `show` made of it, or "" if the cell saved one. None once more is drawn."""
    contents, name = getattr(figure, "_picture", (None, None))
    return name if contents == _contents(figure) else None


def _is_blank(figure: Any) -> bool:
    """It holds only its background."""
    return len(figure.get_children()) == 1


def _note_saved(figure: Any, file: Any) -> None:
    """The cell's own picture takes the place of the one that `show` made."""
    if _is_on_the_page(file):
        ours = _picture_of(figure)
        if ours and ours != os.path.realpath(file) and os.path.exists(ours):
            os.remove(ours)
        figure._picture = _contents(figure), ""


def _take_over(pyplot: Any) -> None:
    save, show = pyplot.Figure.savefig, pyplot.show
    last_shown = None

    def save_figure(figure: Any, fname: Any, *arguments: Any, **options: Any) -> None:
        if last_shown and _is_blank(figure):
            # `savefig` after `show` means the figure that was shown, as it does with no display.
            figure = last_shown
        save(figure, fname, *arguments, **options)
        _note_saved(figure, fname)

    def show_figure(figure: Any, *_: Any, **__: Any) -> None:
        nonlocal last_shown
        # A notebook's own back end shows each figure under its code.
        if "inline" in pyplot.get_backend() or _is_blank(figure):
            return
        last_shown = figure
        if _picture_of(figure) is None:
            save(figure, name := _new_name(), bbox_inches="tight")
            figure._picture = _contents(figure), name

    def show_all(*arguments: Any, **options: Any) -> None:
        if "inline" in pyplot.get_backend():
            show(*arguments, **options)
            return
        for number in pyplot.get_fignums():
            show_figure(pyplot.figure(number))
        # As when a window is closed, the next plot starts a new figure.
        pyplot.close("all")

    pyplot.Figure.savefig, pyplot.Figure.show, pyplot.show = save_figure, show_figure, show_all


class _PyplotFinder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "matplotlib.pyplot":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_take_over(pyplot: Any) -> None:
            load(pyplot)
            _take_over(pyplot)

        spec.loader.exec_module = load_and_take_over
        return spec


sys.meta_path.insert(0, _PyplotFinder())
