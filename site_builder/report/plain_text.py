"""Grids and users' text for a terminal and for Markdown, and JSON for a program."""

import re

import msgspec

from site_builder.report.grids import Grid

_LONGEST_LINE = 500
# An underscore within a word means nothing in Markdown, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])")


def terminal_line(text: str) -> str:
    """One line, with nothing that could steer a terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "…"


def markdown_line(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", terminal_line(text))


def terminal_table(grid: Grid) -> list[str]:
    # A build that prints no table is spared the import.
    from rich.cells import cell_len

    rows = [[terminal_line(text) for text in row] for row in _texts(grid)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for text, width, heading in zip(row, widths, grid.headings, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if heading.numeric else text + padding)
        lines.append(("  " + "  ".join(cells)).rstrip())
    return lines


def markdown_table(grid: Grid) -> str:
    head, *body = ["| " + " | ".join(map(markdown_line, row)) + " |" for row in _texts(grid)]
    rule = "|".join("--:" if heading.numeric else "---" for heading in grid.headings)
    return "\n".join([head, f"|{rule}|", *body])


def _texts(grid: Grid) -> list[list[str]]:
    body = ([value.text for value in row] for row in grid.rows)
    return [[heading.text for heading in grid.headings], *body]


def json_text(document: object) -> str:
    return msgspec.json.format(msgspec.json.encode(document)).decode()
