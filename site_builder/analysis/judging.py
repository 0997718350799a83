"""The gate's tests. They come last, as how strict each must be depends on how many there are."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from site_builder.analysis.estimates import common_shift
from site_builder.analysis.gate_results import GateRow, GateVerdict
from site_builder.analysis.results import Shift
from site_builder.analysis.rows import Row, disturbance, method_for, shift_between

_FEWEST_FOR_MOST = 4


class Pending(NamedTuple):
    row: GateRow
    pair: tuple[Row, Row] | None = None
    """Before and after, where their times can be compared."""


def judge(pending: Sequence[Pending]) -> Iterator[GateRow]:
    """Test each workload, and then each implementation over most of its workloads."""
    groups = [list(items) for _, items in itertools.groupby(pending, lambda item: item.row.group)]
    broad = [sum(map(_on_speedup, group)) >= _FEWEST_FOR_MOST for group in groups]
    tests = sum(bool(item.pair) for item in pending) + sum(broad)
    for group, is_broad in zip(groups, broad, strict=True):
        rows = [_tested(item, tests) for item in group]
        yield from rows
        if is_broad:
            shift = common_shift([r.shift for r in rows if r.shift and r.shift.basis == "speedup"])
            first = next(row for row in rows if row.shift)
            most = replace(first, scope="most workloads", workload="", before=None, after=None)
            pairs = [row for item in group for row in item.pair or ()]
            yield _judged(replace(most, verdict="same"), shift, pairs)


def _on_speedup(item: Pending) -> bool:
    return item.pair is not None and method_for(item.pair).basis == "speedup"


def _tested(item: Pending, tests: int) -> GateRow:
    if not item.pair:
        return item.row
    before, after, shift = shift_between(*item.pair, tests)
    return _judged(replace(item.row, before=before, after=after), shift, item.pair)


def _judged(row: GateRow, shift: Shift, timed: Sequence[Row]) -> GateRow:
    """A busy machine is named beside a change, but never silences the alarm."""
    if not (shift.slower or shift.faster):
        return replace(row, shift=shift, note="")
    verdict: GateVerdict = "regression" if shift.slower else "faster"
    return replace(row, verdict=verdict, shift=shift, note=disturbance(*timed))
