"""What a Jupyter notebook's code displayed, as HTML that runs nothing and loads nothing."""

import functools
import re
from collections.abc import Mapping

import nh3
from markdown_it import MarkdownIt

from site_builder.pages.notebook_markdown import new_parser
from site_builder.render.markdown.maths import mathml, maths_plugin

_ADDRESSES = {"src": ("data:image/",), "href": ("https://", "http://")}


def display_html(forms: Mapping[str, str]) -> str:
    """The richest of the forms, by media type, that shows anything without scripts; else ""."""
    html = _cleaned(forms.get("text/html", ""))
    if re.search(r"<img[^>]* src=", html) or nh3.clean(html, tags=set()).strip():
        return html
    if markdown := forms.get("text/markdown"):
        return str(_parser().render(markdown))
    if latex := forms.get("text/latex"):
        whole = re.fullmatch(r"\s*\$*([^$]+)\$*\s*", latex)
        return mathml(whole[1], displayed=True) if whole else str(_parser().render(latex))
    return ""


def _cleaned(html: str) -> str:
    html = nh3.clean(html, url_schemes={"data", "http", "https"}, attribute_filter=_kept_value)
    # A screen reader stumbles on an empty heading.
    html = html.replace("<th></th>", "<td></td>")
    return f'<div class="table-scroll" tabindex="0">{html}</div>' if "<table" in html else html


def _kept_value(_tag: str, attribute: str, value: str) -> str | None:
    return value if value.startswith(_ADDRESSES.get(attribute, "")) else None


@functools.cache
def _parser() -> MarkdownIt:
    return new_parser(html=False).use(maths_plugin).disable("image")
