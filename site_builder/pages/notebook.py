"""A Markdown page, whose marked Python fences are cells."""

import posixpath
import re
from collections.abc import Iterator

from markdown_it.token import Token

from site_builder.errors import Diagnostic
from site_builder.model.page import Look, Page
from site_builder.pages.notebook_cell import CellReader
from site_builder.pages.notebook_front_matter import read_front_matter
from site_builder.pages.notebook_markdown import BLANK, MARKED_FENCE, block_parser, plain_text
from site_builder.settings import Project

_HTML_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)")


def read_notebook(text: str, slug: str, path: str, project: Project) -> Page:
    """Every fault is one of the page's problems, so that an author sees them all at once."""
    taken, front, problems = read_front_matter(text, path)
    lines, prose_line = text.split("\n")[taken:], taken + 1
    tokens = block_parser().parse("\n".join(lines))
    reader = CellReader(path, project, front)
    cells = [reader.read(t, prose_line + t.map[0]) for t in tokens if t.type == "fence" and t.map]
    problems += [*reader.problems, *_hidden_fences(tokens, path, prose_line)]
    title = take_title(tokens, lines, " ".join(front.get("title", "").split()))
    look = {key: value for key, value in front.items() if key in Look.__struct_fields__}
    look["author"] = ", ".join(front.get("author", ()))
    return Page(
        slug=slug,
        path=path,
        kind="notebook",
        title=title or default_title(slug, project),
        prose="\n".join(lines),
        prose_line=prose_line,
        cells=tuple(filter(None, cells)),
        look=Look(**look),
        problems=tuple(sorted(problems, key=lambda problem: (problem.path, problem.line or 0))),
    )


def take_title(tokens: list[Token], lines: list[str], stated: str) -> str:
    """Blank the heading that gives the title, which keeps every other line's number."""
    index = next((n for n, token in enumerate(tokens) if token.type == "heading_open"), None)
    if index is None or tokens[index].tag != "h1" or tokens[index].level:
        return stated
    heading = plain_text(tokens[index + 1])
    if heading and stated in ("", heading):
        start, end = tokens[index].map or (0, 0)
        lines[start:end] = [""] * (end - start)
        lines[start] = BLANK
    return stated or heading


def default_title(slug: str, project: Project) -> str:
    folder, name = posixpath.split(slug)
    if name != "index":
        return name
    return posixpath.basename(folder) or project.settings.title


def _hidden_fences(tokens: list[Token], path: str, prose_line: int) -> Iterator[Diagnostic]:
    """uvnote runs a fence wherever it stands. Markdown takes some for HTML or for a paragraph."""
    for index, token in enumerate(tokens):
        is_paragraph = token.type == "inline" and tokens[index - 1].tag == "p"
        if not (is_paragraph or token.type == "html_block") or not token.map:
            continue
        if re.match(r"\s*<(?:pre|script|style|textarea)\b", token.content):
            continue
        text = _HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), token.content)
        for number, line in enumerate(text.split("\n"), prose_line + token.map[0]):
            if MARKED_FENCE.match(line.strip()):
                message = "This fence is part of the text above it, so it cannot run."
                yield Diagnostic(path, message, "Put an empty line before it.", number)
