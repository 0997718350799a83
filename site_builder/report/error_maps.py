"""A wrong output's map of errors, ready to be drawn."""

import math
from typing import NamedTuple

from site_builder.analysis.measurements import Measurement
from site_builder.model.record import ErrorMap

_FAINTEST = 0.35
"""One wrong element in a large block must still show."""


class ErrorMapView(NamedTuple):
    workload: str
    caption: str
    rows: int
    columns: int
    blocks: list[tuple[int, int, float]]
    """The row, column and strength of each that has a wrong element."""


def error_map(row: Measurement) -> ErrorMapView | None:
    found = row.record.corr.map
    if not found or not found.spans:
        return None
    blocks = [
        (down, across, round(_FAINTEST + (1 - _FAINTEST) * min(share, 1), 2))
        for down, band in enumerate(found.shares)
        for across, share in enumerate(band)
        if share > 0
    ]
    columns = max(map(len, found.shares))
    return ErrorMapView(row.workload, _caption(found), len(found.shares), columns, blocks)


def _caption(found: ErrorMap) -> str:
    spans = zip(found.spans, found.shape, strict=False)
    index = ", ".join(_span(first, last, size) for (first, last), size in spans)
    shape = " × ".join(map(str, found.shape))
    total = math.prod(found.shape)
    return f"{found.wrong:,} of {total:,} elements ({shape}), within `{found.output}[{index}]`"


def _span(first: int, last: int, size: int) -> str:
    if (first, last) == (0, size - 1):
        return ":"
    return str(first) if first == last else f"{first}:{last + 1}"
