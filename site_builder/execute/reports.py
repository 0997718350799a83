"""Giving records to a cell that wrote another tool's report, and no records of its own."""

from pathlib import Path

import msgspec

from site_builder.errors import SourceError
from site_builder.execute.artifacts import CollectedArtifacts
from site_builder.formats.importers.artifacts import records_in
from site_builder.model.run import ARTIFACTS
from site_builder.store import describe_file
from site_builder.store.records import read_records


def convert_reports(artifacts: CollectedArtifacts, folder: Path, cell: str) -> None:
    """Each gets a `.jsonl` beside it. A malformed one is among the errors, and gives no record."""
    public = [name for name, file in artifacts.files.items() if not file.private]
    if any(read_records(folder / name, name)[0] for name in public if name.endswith(".jsonl")):
        return
    for name in public:
        try:
            records = records_in(folder / name, name.removeprefix(ARTIFACTS), cell)
        except SourceError as error:
            problem = msgspec.structs.replace(error.problem, remedy="Check what wrote it.")
            artifacts.errors.append(str(problem))
            continue
        if records:
            converted = folder / f"{name}.jsonl"
            converted.write_bytes(msgspec.json.Encoder().encode_lines(records))
            artifacts.files[f"{name}.jsonl"] = describe_file(converted)
