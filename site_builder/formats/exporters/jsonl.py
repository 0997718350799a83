"""Results as records, one a line, each of which names the run that it came from."""

from collections.abc import Sequence

import msgspec

from site_builder.formats.exporters.selection import ExportedRecord
from site_builder.formats.fields import EXPORTED_FROM
from site_builder.report.data import estimate_data
from site_builder.store.record_fields import TIMED_FIELDS, Object


def write(results: Sequence[ExportedRecord]) -> bytes:
    lines = [_line(result) for result in sorted(results, key=_order)]
    return msgspec.json.Encoder().encode_lines(lines)


def _order(result: ExportedRecord) -> tuple[str, ...]:
    source, record = result.source, result.record
    return source.page, source.cell, source.run, record.op, record.op_digest


def _line(result: ExportedRecord) -> Object:
    """kernels-benchmarks times a wrong result too. Those times do not leave."""
    record, shown = result.record, result.shown
    line = record.original() | {"op": record.op, "status": record.status, "ok": record.ok}
    if not record.ok:
        line |= dict.fromkeys(TIMED_FIELDS)
    if shown.match:
        figures = {"time_ms": estimate_data(shown.time), "speedup": estimate_data(shown.speedup)}
        found = {"timer": shown.timer, "verdict": shown.verdict, "disturbed": shown.disturbed}
        line["in_match"] = {"id": shown.match} | figures | found
    line[EXPORTED_FROM] = result.source
    return line
