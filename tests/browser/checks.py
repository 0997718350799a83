"""What the checks in each browser share."""

import json
import os
import re
from pathlib import Path

from tests.render.markup import html_pages
from tests.support import wait_until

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
# Axe's time goes with the number of elements, and most of them repeat another's markup and colours.
SERIOUS = """async () => {
    const shapes = new Set();
    for (const line of document.querySelectorAll('pre.numbered > span')) {
        const parts = [line, ...line.querySelectorAll('*')].map(it => it.tagName + it.className);
        const isNew = parts.filter(part => !shapes.has(part) && shapes.add(part)).length;
        if (!isNew && line.matches(':nth-child(n + 60)')) line.remove();
    }
    const looks = new Map([[null, '']]), texts = [];
    for (const element of document.querySelectorAll('*')) {
        const {color, fontSize, fontWeight, background, opacity} = getComputedStyle(element);
        const look = looks.get(element.parentElement) + [element.tagName, background, opacity];
        looks.set(element, look);
        const own = [...element.childNodes].filter(node => node instanceof Text);
        const length = own.map(node => node.data.trim()).join('').length;
        if (length || element.matches('input, select, textarea'))
            texts.push({element, length, look: look + [color, fontSize, fontWeight]});
    }
    for (const alike of Map.groupBy(texts, text => text.look).values()) {
        const shown = alike.filter(text => text.element.checkVisibility());
        const longest = shown.toSorted((one, other) => other.length - one.length)[0];
        if (longest) for (const {element} of [shown[0], longest]) element.dataset.sample = '';
    }
    axe.configure({rules: [{id: 'color-contrast', selector: '[data-sample]'}]});
    const isSerious = each => ['serious', 'critical'].includes(each.impact);
    const mild = axe._audit.rules.filter(rule => rule.impact && !isSerious(rule));
    const rules = Object.fromEntries(mild.map(rule => [rule.id, {enabled: false}]));
    return (await axe.run({resultTypes: ['violations'], rules})).violations.filter(isSerious)
        .map(found => `${found.id}: ${found.nodes[0].html} ${found.nodes[0].failureSummary}`);
}"""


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


def address(tab):
    """The page's own. The browser hears of a script's change to it a moment later."""
    found = tab.evaluate("location.href")
    tab.wait_for_url(lambda known: known == found)
    return found


def reload(tab):
    address(tab)
    tab.reload()


def copied(tab, press):
    """What `press()` puts on the clipboard."""
    tab.evaluate("navigator.clipboard.writeText('')")
    press()
    return wait_until(lambda: tab.evaluate("navigator.clipboard.readText()"))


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
    tab.route(re.compile(f"^(?!{re.escape(top)})"), route)
    return faults
