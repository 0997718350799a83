"""The code that changed from one run to another."""

import difflib
from collections.abc import Iterator

import msgspec

from site_builder.model.job import File
from site_builder.model.run import SCRIPT, Run
from site_builder.render.listings.highlight import highlight
from site_builder.render.reading.raw import read_input
from site_builder.render.reading.sources import LISTED_FILES, code_text
from site_builder.store import Store

_COMPARED_BYTES = 256_000
_SHOWN_CHARACTERS = 200_000


class FileDiff(msgspec.Struct, frozen=True):
    path: str
    html: str = ""
    why_not: str = ""


def code_diff(store: Store, before: Run, after: Run, *, raw: bool) -> list[FileDiff]:
    """Without `raw` files to publish, only the names."""
    found, room = [], _SHOWN_CHARACTERS
    for path, *files in list(_changed_files(before, after))[:LISTED_FILES]:
        old, new = (
            comparable_text(store, run, file)
            for run, file in zip((before, after), files, strict=True)
        )
        if any(file and file.private for file in files):
            found.append(FileDiff(path, why_not="private"))
        elif not raw or old is None or new is None:
            found.append(FileDiff(path, why_not="not shown"))
        else:
            lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
            text = "\n".join(list(lines)[2:])
            room -= len(text)
            shown = highlight(text, "diff") if room >= 0 else ""
            found.append(FileDiff(path, shown, "too long to show" if text else "only its encoding"))
    return found


def _changed_files(before: Run, after: Run) -> Iterator[tuple[str, File | None, File | None]]:
    assert before.job and after.job
    scripts = before.files.get(SCRIPT), after.files.get(SCRIPT)
    if scripts[0] != scripts[1]:
        yield after.job.script, *scripts
    old, new = before.job.own_files(), after.job.own_files()
    for path in sorted(old.keys() | new.keys()):
        if path not in old or path not in new or old[path].digest != new[path].digest:
            yield path, old.get(path), new.get(path)


def comparable_text(store: Store, run: Run, file: File | None) -> str | None:
    """None unless the store has it, and it is short text."""
    if file is None:
        return ""
    if file.private or file.size > _COMPARED_BYTES:
        return None
    is_script = file is run.files.get(SCRIPT)
    content = store.path(run, SCRIPT).read_bytes() if is_script else read_input(store, file.digest)
    return None if content is None or b"\0" in content else code_text(content)
