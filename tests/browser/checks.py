"""What the checks in each browser share."""

import json
import os
from pathlib import Path

from tests.render.markup import html_pages

AXE = Path(
    os.environ.get("AXE_CORE")
    or Path(__file__).parents[2] / ".bootstrap/axe/node_modules/axe-core/axe.min.js"
)
UNFOLD = "document.querySelectorAll('details').forEach(part => part.open = true)"
SIDEWAYS = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
UNDRAWN = "[...document.images].filter(image => !image.naturalWidth).map(image => image.src)"
CUT_OFF = """tables => [...document.querySelectorAll(tables)]
    .filter(box => box.scrollWidth > box.clientWidth + 1)
    .map(box => `${box.ariaLabel} by ${box.scrollWidth - box.clientWidth} px`)"""
BROKEN_WORDS = """() => [...document.querySelectorAll('.figures :is(td, th), h1')].flatMap(cell => {
    const texts = document.createNodeIterator(cell, NodeFilter.SHOW_TEXT), broken = [];
    for (let text; (text = texts.nextNode());) {
        for (const word of text.data.matchAll(/(?<![^\\s_])[a-zA-Z\\d]{2,16}(?![^\\s_])/g)) {
            const range = new Range();
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
})"""
SERIOUS = """async () => (await axe.run({resultTypes: ['violations']})).violations
    .filter(found => ['serious', 'critical'].includes(found.impact))
    .map(found => `${found.id}: ${found.nodes[0].html} ${found.nodes[0].failureSummary}`)"""


def samples(folder, each=1):
    """The largest pages of each kind and state."""
    groups = {}
    for name in sorted(html_pages(folder), key=lambda name: -(folder / name).stat().st_size):
        data = json.loads((folder / name).with_suffix(".json").read_text())
        html = (folder / name).read_text()
        marks = ('id="results-1-1"', 'id="source-1"', 'class="credit"', 'class="artifact"')
        marks += ('class="flag"', "1-1-configs", 'class="text long"', 'id="results-2-all"')
        marked = [mark in html for mark in marks if data["kind"] in ("page", "operation")]
        key = (data["kind"], data.get("status"), name == "index.html", *marked)
        groups.setdefault(key, []).append(name)
    return [name for names in groups.values() for name in names[:each]]


def watched(tab, top):
    """A list that fills with whatever goes wrong in the tab."""
    faults = []

    def note(text):
        faults.append(f"{tab.url}: {text}")

    def route(found):
        note(f"a request for {found.request.url}")
        found.abort()

    tab.on("console", lambda message: message.type in ("error", "warning") and note(message.text))
    tab.on("pageerror", note)
    tab.on("dialog", lambda dialog: (note("a dialog"), dialog.dismiss()))
    tab.on("response", lambda response: response.status >= 400 and note(response.url))
    tab.route(lambda address: not address.startswith(top), route)
    return faults
