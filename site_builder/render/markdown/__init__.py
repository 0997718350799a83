"""A page's prose as HTML. Only prose that needs them loads the Markdown and HTML parsers."""

import re
from collections.abc import Collection
from html import escape

from site_builder.model.page import Page
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.markdown.prose import Prose

__all__ = ["Prose", "render_prose", "title_html", "title_text"]

# A line that starts with a letter, and holds nothing to which Markdown gives a meaning.
_PLAIN_LINE = r"[^\W\d_](?:(?:[^\W_]|[ ,.;:'()%/=+?-])*(?:[^\W_]|[,.;:')%?]))?"
_PLAIN_TEXT = re.compile(rf"{_PLAIN_LINE}(?:\n+{_PLAIN_LINE})*")


def render_prose(page: Page, resolver: LinkResolver, reserved: Collection[str] = ()) -> Prose:
    """`reserved` holds the ids that the page's template uses."""
    text = page.prose.strip("\n")
    plain_title = "$" not in page.title
    if plain_title and not text and not page.blocks:
        return Prose()
    if plain_title and page.kind == "script" and _PLAIN_TEXT.fullmatch(text):
        paragraphs = re.split(r"\n\n+", escape(text, quote=False))
        return Prose(intro="".join(f"<p>{paragraph}</p>\n" for paragraph in paragraphs))
    from site_builder.render.markdown.to_html import render_markdown

    return render_markdown(page, resolver, reserved)


def title_html(title: str) -> str:
    """With its maths typeset."""
    if "$" not in title:
        return escape(title)
    from site_builder.render.markdown.maths import typeset_text, words_as_html

    return words_as_html(typeset_text(title))


def title_text(title: str) -> str:
    """With its maths as characters, for a browser's tab and the search."""
    if "$" not in title:
        return title
    from site_builder.render.markdown.maths import typeset_text, words_as_text

    return words_as_text(typeset_text(title))
