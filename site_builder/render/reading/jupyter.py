"""A Jupyter notebook's code cells as its page shows them, each with its outputs."""

from collections.abc import Iterator
from html import escape
from typing import Literal

import msgspec
from msgspec.structs import replace

from site_builder.errors import Diagnostic
from site_builder.model.jupyter import OUTPUTS, OUTPUTS_FOLDER, split_code_cells
from site_builder.model.page import Page
from site_builder.model.run import ARTIFACTS, Run
from site_builder.render import paths
from site_builder.render.drafts import PageDraft
from site_builder.render.listings.highlight import highlight
from site_builder.render.listings.lines import numbered_code
from site_builder.render.listings.terminal import text_to_html
from site_builder.render.markdown.prose import code_cell_slot
from site_builder.render.reading.raw import is_public
from site_builder.store import Store

_MOST_CHARACTERS = 1_000_000
"""Of one display."""


class _JupyterOutput(msgspec.Struct, frozen=True):
    """A line of the file that `execute/run_notebook.py` writes."""

    cell: int
    kind: Literal["stdout", "stderr", "error", "display", "clear", "stop"]
    text: str = ""
    image: str = ""
    data: dict[str, str] = {}
    handle: str = ""
    update: bool = False


class CodeCell(msgspec.Struct, frozen=True):
    number: int
    code: str
    outputs: list[str]
    """The code and each output are HTML."""
    note: str
    """Why it did not run, if it did not."""


def shown_artifacts(page: Page, run: Run) -> set[str]:
    if not page.blocks:
        return set()
    return {name for name in run.artifacts if name.startswith(OUTPUTS_FOLDER)}


def code_cells(
    draft: PageDraft, store: Store, page: Page, code: str, run: Run | None
) -> dict[str, list[CodeCell]]:
    """By their places in the prose. `code` is the run's, which may have more cells than places."""
    outputs = _standing(_read_outputs(store, run)) if run else []
    sources, places = split_code_cells(code), page.blocks.count(None)
    last = next((each.cell for each in outputs if each.kind == "stop"), len(sources))
    placed: dict[str, list[CodeCell]] = {}
    for number, (source, tags) in enumerate(sources, 1):
        own = (each for each in outputs if each.cell == number and each.kind != "stop")
        shown = [_output_html(draft, page, run, each) for each in own] if run else []
        html = note = ""
        if "remove-input" not in tags:
            html = numbered_code(highlight(source, "python"), f"code-cell-{number}")
            if "skip-execution" in tags:
                note = "This did not run, since it has the tag skip-execution."
            elif number > last:
                note = "This did not run, since the notebook stopped above."
        if html or shown:
            cell = CodeCell(number, html, shown, note)
            placed.setdefault(code_cell_slot(min(number, places)), []).append(cell)
    return placed


def _read_outputs(store: Store, run: Run) -> Iterator[_JupyterOutput]:
    if not is_public(run, ARTIFACTS + OUTPUTS):
        return
    for line in store.path(run, ARTIFACTS + OUTPUTS).read_bytes().splitlines():
        try:
            yield msgspec.json.decode(line, type=_JupyterOutput)
        except (ValueError, RecursionError):
            # The notebook was ended in the middle of this line.
            continue


def _standing(written: Iterator[_JupyterOutput]) -> list[_JupyterOutput]:
    """What is left once outputs have been cleared and updated, with printed lines joined."""
    kept: list[_JupyterOutput] = []
    for new in written:
        if new.kind == "clear":
            kept = [old for old in kept if old.cell != new.cell]
        elif new.update:
            kept = [
                replace(new, cell=old.cell) if old.handle == new.handle else old for old in kept
            ]
        elif new.text and kept and (kept[-1].cell, kept[-1].kind) == (new.cell, new.kind):
            kept[-1] = replace(new, text=kept[-1].text + new.text)
        else:
            kept.append(new)
    return kept


def _output_html(draft: PageDraft, page: Page, run: Run, output: _JupyterOutput) -> str:
    from site_builder.render.markdown.displays import display_html

    forms = {mime: text for mime, text in output.data.items() if len(text) <= _MOST_CHARACTERS}
    plain = output.text or output.data.get("text/plain", "")[:_MOST_CHARACTERS]
    if output.image and is_public(run, ARTIFACTS + OUTPUTS_FOLDER + output.image):
        url = draft.link(paths.run_file(run.id, ARTIFACTS + OUTPUTS_FOLDER + output.image))
        label = f"A figure from code cell {output.cell}"
        return f'<div class="display"><img src="{escape(url)}" alt="{label}"></div>'
    html, faults = display_html(forms)
    for fault in faults:
        message = f"In the output of code cell {output.cell}: {fault}"
        draft.problems.append(Diagnostic(page.path, message, error=False))
    if html:
        return f'<div class="display">{html}</div>'
    return f'<pre class="terminal {output.kind}-output" tabindex="0">\n{text_to_html(plain)}</pre>'
