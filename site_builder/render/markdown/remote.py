"""Addresses on other hosts, from which a page loads nothing."""

import re
from html import escape

_REMOTE = re.compile(r"\s*(?:(?:https?|ftp|wss?):|[/\\]{2})", re.IGNORECASE)


def is_remote(url: str) -> bool:
    return bool(_REMOTE.match(url))


def stand_in(url: str, label: str, *, in_link: bool = False) -> str:
    """What takes the place of an image that cannot be shown."""
    text = escape(label or url)
    if not is_remote(url):
        return f'<span class="artifact-missing">{text} (not available)</span>'
    if in_link:
        return text
    return f'<a href="{escape(url)}">{text}</a>'
