"""An author's CSS, made to fetch nothing from other hosts."""

from collections.abc import Callable, Iterator

import tinycss2
from tinycss2 import ast
from tinycss2.serializer import serialize_url

from site_builder.render.paths import is_remote

LoadUrl = Callable[[str, int], str]
"""Given a URL and the count of lines before it: the URL to write, or "" to drop it."""


def _unless_remote(url: str, _offset: int) -> str:
    return "" if is_remote(url) else url


def local_css(css: str, load: LoadUrl = _unless_remote) -> str:
    """CSS whose every URL has passed through `load`, and that cannot close its `<style>`."""
    tokens = tinycss2.parse_component_value_list(css)
    before = tinycss2.serialize(tokens)
    after = tinycss2.serialize(_rewrite(tokens, load))
    # Serializing changes quotes and escapes, so CSS that needs no change stays as written.
    if after != before:
        css = after
    return css.replace("</", "<\\/")


def _rewrite(tokens: list[ast.Node], load: LoadUrl, *, strings: bool = False) -> list[ast.Node]:
    """`strings` says whether a bare string is a URL here."""
    kept: list[ast.Node] = []
    remaining = iter(tokens)
    for token in remaining:
        if isinstance(token, ast.AtKeywordToken) and token.lower_value == "import":
            kept += _rewrite_import([token, *_through_semicolon(remaining)], load)
        elif url := _url_in(token, strings=strings):
            none = ast.IdentToken(token.source_line, token.source_column, "none")
            kept.append(_rewrite_url(token, url, load) or none)
        else:
            _rewrite_children(token, load)
            kept.append(token)
    return kept


def _rewrite_children(token: ast.Node, load: LoadUrl) -> None:
    if isinstance(token, ast.FunctionBlock):
        is_image_set = token.lower_name.endswith("image-set")
        token.arguments = _rewrite(token.arguments, load, strings=is_image_set)
    elif isinstance(token, ast.CurlyBracketsBlock | ast.ParenthesesBlock | ast.SquareBracketsBlock):
        token.content = _rewrite(token.content, load)


def _through_semicolon(tokens: Iterator[ast.Node]) -> Iterator[ast.Node]:
    for token in tokens:
        yield token
        if isinstance(token, ast.LiteralToken) and token.value == ";":
            return


def _rewrite_import(rule: list[ast.Node], load: LoadUrl) -> list[ast.Node]:
    """The whole rule goes if its style sheet does."""
    for index, token in enumerate(rule):
        if url := _url_in(token, strings=True):
            sheet = _rewrite_url(token, url, load)
            return [*rule[:index], sheet, *rule[index + 1 :]] if sheet else []
    return rule


def _url_in(token: ast.Node, *, strings: bool) -> str:
    """The `a` of `url(a)` and `url("a")`, and with `strings` of `"a"`. Else empty."""
    if isinstance(token, ast.URLToken):
        return token.value
    if isinstance(token, ast.StringToken) and strings:
        return token.value
    if isinstance(token, ast.FunctionBlock) and token.lower_name == "url":
        return "".join(_url_in(argument, strings=True) for argument in token.arguments)
    return ""


def _rewrite_url(token: ast.Node, url: str, load: LoadUrl) -> ast.Node | None:
    """None if the URL is dropped."""
    new_url = load(url, token.source_line - 1)
    if not new_url:
        return None
    if new_url == url:
        return token
    written = f"url({serialize_url(new_url)})"
    return ast.URLToken(token.source_line, token.source_column, new_url, written)
