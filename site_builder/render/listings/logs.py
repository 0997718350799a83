"""A log as numbered lines: those that its cell's page shows, and pages for all of them."""

import functools
import html
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from site_builder.render.listings.lines import plain
from site_builder.render.listings.terminal import file_to_html
from site_builder.support.card_processes import without_processes

PAGE_LINES = 5_000
MOST_PAGES = 100
_WHOLE_LINES, _WHOLE_CHARACTERS = 2_000, 256_000
_END_LINES, _END_CHARACTERS = 300, 64_000
_AROUND = 20
_LINE_CHARACTERS = 20_000


class Log:
    def __init__(self, path: Path) -> None:
        excerpt = file_to_html(path)
        self.lines = dict(enumerate(_split(excerpt.head), 1))
        """As HTML, by number. A huge file's middle is missing."""
        self.lines |= enumerate(_split(excerpt.tail), max(excerpt.tail_line, len(self.lines) + 1))
        self.is_cut = excerpt.omitted > 0
        characters = sum(map(len, self.lines.values()))
        self.is_short = len(self.lines) <= _WHOLE_LINES and characters <= _WHOLE_CHARACTERS

    @property
    def pages(self) -> int:
        """How many it gets of its own."""
        needed = page_of(len(self.lines))
        return 0 if self.is_short or self.is_cut or needed > MOST_PAGES else needed

    def page(self, number: int) -> list[tuple[int, str]]:
        start = (number - 1) * PAGE_LINES
        return list(itertools.islice(self.lines.items(), start, start + PAGE_LINES))

    def excerpt(self, line: int | None = None) -> list[list[tuple[int, str]]]:
        """Its beginning, its end and the lines around `line`, in runs without a gap."""
        if self.is_short and self.lines and not self.is_cut:
            return [list(self.lines.items())]
        wanted = set(self.lines)
        if not self.is_short:
            wanted = {*self._end(self.lines), *self._end(reversed(self.lines))}
        if line:
            wanted |= self.lines.keys() & range(line - _AROUND, line + _AROUND + 1)
        runs = itertools.groupby(enumerate(sorted(wanted)), lambda pair: pair[1] - pair[0])
        return [[(number, self.lines[number]) for _, number in run] for _, run in runs]

    def _end(self, numbers: Iterable[int]) -> Iterator[int]:
        room = _END_CHARACTERS
        for number in itertools.islice(numbers, _END_LINES):
            yield number
            room -= len(self.lines[number])
            if room < 0:
                return


# A run's page is drawn just before the page that shows the run, so a few entries are enough.
@functools.lru_cache(maxsize=4)
def read_log(path: Path, _digest: str) -> Log:
    return Log(path)


def page_of(line: int) -> int:
    return (line - 1) // PAGE_LINES + 1


def _split(text: str) -> list[str]:
    # Earlier releases stored these as they were.
    text = without_processes(text.encode()).decode()
    return [*map(_clipped, text.removesuffix("\n").split("\n"))] if text else []


def _clipped(line: str) -> str:
    if len(line) <= _LINE_CHARACTERS:
        return line
    text, half = plain(line), _LINE_CHARACTERS // 2
    if len(text) > _LINE_CHARACTERS:
        text = f"{text[:half]} … the plain file has the whole line … {text[-half:]}"
    return html.escape(text, quote=False)
