"""Writing the results that stand on the site in another tool's format."""

from pathlib import Path

from site_builder.commands.build import ProjectState
from site_builder.errors import Diagnostic, UsageError
from site_builder.formats.exporters import jsonl, kernelindex, spreadsheet
from site_builder.formats.exporters.selection import ExportedRecord, current_results
from site_builder.settings import Project
from site_builder.support.files import write_atomically

WRITERS = {"kernelindex": kernelindex.write, "jsonl": jsonl.write, "csv": spreadsheet.write}


def gather_export(project: Project) -> tuple[list[ExportedRecord], list[str], list[Diagnostic]]:
    """The results, a line for each cell that is left out, and what could not be read."""
    state = ProjectState(project)
    site, (matches, damage) = state.site(), state.matches()
    results, left_out = current_results(site, state.store, matches, project.threshold)
    return results, left_out, [*state.damage, *damage]


def save_export(target: Path, data: bytes) -> None:
    try:
        # A rename would replace a pipe or a device, such as /dev/stdout, with a file.
        if target.exists() and not target.is_file():
            target.write_bytes(data)
        else:
            write_atomically(target.resolve(), data)
    except OSError as error:
        message = f"{target}: It cannot be written: {error.strerror}. Give -o another file."
        raise UsageError(message) from None
