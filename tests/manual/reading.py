"""The manual's pages, as tests read them."""

from markdown_it import MarkdownIt

from tests.support import REPOSITORY

README, DOCS = REPOSITORY / "README.md", REPOSITORY / "docs"


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def spans(page):
    return [span for block in blocks(page) for span in block.children or ()]


def fences(page):
    """Each fence, with the last `code` in the prose before it, which names its file."""
    name = ""
    for block in blocks(page):
        for span in block.children or ():
            if span.type == "code_inline":
                name = span.content
        if block.type == "fence":
            yield name, block


def files_to_save(page, folder):
    return {
        name: fence.content
        for name, fence in fences(page)
        if fence.info == "python" and name.startswith(folder)
    }
