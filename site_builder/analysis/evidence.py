"""How far a run can be believed. The level is derived from what is there, never declared."""

from collections.abc import Callable, Iterator, Sequence

from site_builder.analysis.reproduction import agreement
from site_builder.analysis.results import Evidence, Records
from site_builder.model.record import Record
from site_builder.model.run import SCRIPT, Run
from site_builder.report.wording import listed


def evidence_of(
    run: Run, repeats: Sequence[Run], records: Records, has_input: Callable[[str], bool]
) -> Evidence:
    own = records.get(run.id, ())
    found = tuple(agreement(run, own, repeat, records.get(repeat.id, ())) for repeat in repeats)
    if any(each.agrees for each in found):
        return Evidence("replicated", (), found)
    if missing := tuple(_missing(run, own, has_input)):
        return Evidence("reported", missing, found)
    wanted = "No reproduction has agreed." if found else "Nobody has reproduced it yet."
    return Evidence("reproducible", (wanted,), found)


def _missing(
    run: Run, records: Sequence[Record], has_input: Callable[[str], bool]
) -> Iterator[str]:
    script = run.files.get(SCRIPT)
    if not run.job or not script or script.private:
        yield "The source is not here."
    if not run.packages and (not run.job or run.job.dependencies):
        yield "The package versions are not recorded."
    files = run.job.files() if run.job else {}
    if private := [name for name, file in files.items() if file.private]:
        yield f"Inputs are withheld: {listed(private)}."
    if gone := [n for n, file in files.items() if not file.private and not has_input(file.digest)]:
        yield f"Inputs are not in the store: {listed(gone)}."
    if any(record.lat_ms and not record.lat_ms.raw_times for record in records):
        yield "The raw samples are not recorded."
