"""What a Jupyter notebook's code displayed, as HTML that runs nothing and loads nothing."""

import functools
import re
from collections.abc import Mapping

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token

from site_builder.pages.notebook_markdown import MATHS, new_parser
from site_builder.render.markdown.maths import faults, typeset

_ADDRESSES = {"src": ("data:image/",), "href": ("https://", "http://")}


def display_html(forms: Mapping[str, str]) -> tuple[str, list[str]]:
    """The richest of the forms, by media type, that shows anything without scripts; else "".

    With it come the faults in its maths.
    """
    html = _cleaned(forms.get("text/html", ""))
    if re.search(r"<img[^>]* src=", html) or nh3.clean(html, tags=set()).strip():
        return html, []
    markdown, latex = forms.get("text/markdown"), forms.get("text/latex", "")
    if not markdown and (whole := re.fullmatch(r"\s*\$*([^$]+)\$*\s*", latex)):
        tokens = [Token(MATHS, "", 0, content=whole[1], block=True)]
    else:
        tokens = _parser().parse(markdown or latex)
    typeset(tokens)
    return str(_parser().renderer.render(tokens, _parser().options, {})), list(faults(tokens))


def _cleaned(html: str) -> str:
    html = nh3.clean(html, url_schemes={"data", "http", "https"}, attribute_filter=_kept_value)
    # A screen reader stumbles on an empty heading.
    html = html.replace("<th></th>", "<td></td>")
    return f'<div class="table-scroll" tabindex="0">{html}</div>' if "<table" in html else html


def _kept_value(_tag: str, attribute: str, value: str) -> str | None:
    return value if value.startswith(_ADDRESSES.get(attribute, "")) else None


@functools.cache
def _parser() -> MarkdownIt:
    return new_parser(html=False).disable("image")
