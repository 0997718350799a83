"""Fitting text without measuring it: the reader's browser chooses the font."""

import math
import unicodedata


def text_width(text: str) -> int:
    """At 12 px in a wide system font."""
    return math.ceil(sum(map(_character_width, text)))


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%…":
        return 12
    if character in " .,:;'|!()[]ijlftrI-":
        return 4.8
    return 8.4 if character.isupper() else 7.4


def fitted(text: str, width: int) -> str:
    """Printable, and short enough. The middle goes, since names often differ at the end."""
    text = "".join(c if c.isprintable() else " " for c in text)
    shown, kept = text, min(len(text), width // 4)
    while kept > 2 and (len(shown) > width or text_width(shown) > width):
        kept -= 1
        tail = kept // 2
        shown = f"{text[: kept - tail]}…{text[-tail:]}"
    return shown
