"""TeX as MathML, which browsers draw with no script and no font from elsewhere."""

from html import escape, unescape
from typing import Any
from xml.etree.ElementTree import tostring

from markdown_it import MarkdownIt
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

_DISPLAYED = {"math_inline": False, "math_inline_double": True, "math_block": True, "amsmath": True}


def maths_plugin(parser: MarkdownIt) -> None:
    """`$5 and $6` stays text."""
    parser.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        allow_blank_lines=False,
        double_inline=True,
    )
    parser.use(amsmath_plugin)
    for kind in _DISPLAYED:
        parser.add_render_rule(kind, _render)


def mathml(tex: str, *, displayed: bool) -> str:
    """TeX that cannot be read is shown as it was written."""
    from latex2mathml.converter import convert_to_element

    try:
        math = convert_to_element(tex.strip(), display="block" if displayed else "inline")
    except Exception:  # noqa: BLE001 - its errors have no common class
        return f"<code>{escape(tex)}</code>"
    for element in math.iter():
        # The library's own writer unescapes everything, the author's text included.
        element.text = element.text and unescape(element.text)
        element.attrib.pop("href", None)
    return tostring(math, encoding="unicode", short_empty_elements=False)


def _render(_renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    return mathml(tokens[index].content, displayed=_DISPLAYED[tokens[index].type])
