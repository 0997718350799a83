"""What goes wrong, said so that a user can act on it."""

import difflib
from collections.abc import Iterable

import msgspec


class Diagnostic(msgspec.Struct, frozen=True):
    """A fault in one file. An error makes the build exit 1; a warning does not."""

    path: str
    message: str
    remedy: str = ""
    line: int | None = None
    error: bool = True

    def __str__(self) -> str:
        # The lines of a Jupyter notebook's code and prose are not those of its file.
        has_line = self.line and not self.path.endswith(".ipynb")
        place = f"{self.path}:{self.line}" if has_line else self.path
        return " ".join(filter(None, (f"{place}:", self.message, self.remedy)))


class UsageError(Exception):
    """The command or the settings are unusable. The command line prints it and exits 2."""


class SourceError(Exception):
    """One file is unusable; the rest of the work goes on."""

    def __init__(self, path: str, message: str, remedy: str = "", line: int | None = None) -> None:
        super().__init__(path, message, remedy, line)
        self.problem = Diagnostic(path, message, remedy, line)

    def __str__(self) -> str:
        return str(self.problem)


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A remedy for a mistyped word: the nearest choice, else `otherwise` or the list."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean `{nearest[0]}`?"
    if otherwise or not known:
        return otherwise or "Remove it."
    more = ", …" if len(known) > 20 else ""
    return f"Choose from: {', '.join(known[:20])}{more}."
