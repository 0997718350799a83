"""The lines that follow a run: its figures, or the file and the log to look at."""

from site_builder.cli.say import typed
from site_builder.execute.logs import last_lines
from site_builder.model.run import STDERR, STDOUT, UV_LOG, Run
from site_builder.report.recap import records_recap
from site_builder.store import Store
from site_builder.store.records import read_run_records
from site_builder.support.causes import find_cause, own_file


def recap(store: Store, run: Run, *, match_follows: bool = False) -> list[str]:
    if run.outcome == "failed":
        return [*_place(store, run), *_log(store, run, STDERR, STDOUT if run.python else UV_LOG)]
    lines = records_recap(read_run_records(store, run), match_follows=match_follows)
    return lines + _log(store, run, STDOUT) if run.outcome == "wrong" else lines


def _place(store: Store, run: Run) -> list[str]:
    """The innermost place of the cause that is in the user's own code."""
    if run.job is None or not store.path(run, STDERR).is_file():
        return []
    cause = find_cause(last_lines(store.folder(run.id)))
    for path, line in cause.places if cause else ():
        if name := own_file(path, [run.job.script, *run.job.inputs]):
            return [f"at {name}:{line}"]
    return []


def _log(store: Store, run: Run, *names: str) -> list[str]:
    written = [name for name in names if name in run.files and run.files[name].size]
    return [f"see {typed(store.path(run, name))}" for name in written[:1]]
