"""The opening paragraphs of a page, which stand above its results."""

from selectolax.lexbor import LexborHTMLParser

# So much prose leaves room for the p50 table on a laptop's first screen.
_LEAD_CHARACTERS = 900
# However short it is, a paragraph takes the room of so many characters.
_PARAGRAPH_CHARACTERS = 150


def split_lead(intro: str) -> tuple[str, str]:
    """The opening paragraphs, and what would push the results off the first screen."""
    lead = ""
    room = _LEAD_CHARACTERS
    for piece in intro.split("</p>")[:-1]:
        if not piece.lstrip().startswith("<p>"):
            break
        paragraph = LexborHTMLParser(piece)
        room -= max(len(paragraph.text()), _PARAGRAPH_CHARACTERS)
        if room < 0 or paragraph.css_first("img, br"):
            break
        lead += f"{piece}</p>"
    return lead, intro.removeprefix(lead).strip()
