"""A card's profiled call, for a record of a release that kept only its trace."""

from contextlib import suppress

import msgspec

from kernels_benchmark_tools.traces import PROFILED_CALLS, SLOW_CALL_MS, one_call
from site_builder import limits
from site_builder.model.record import Call, Record
from site_builder.model.run import ARTIFACTS, Run
from site_builder.store import Store


def with_call(store: Store, run: Run, record: Record) -> Record:
    if record.call or not record.lat_ms or not any(event.kernel for event in record.profile):
        return record
    file = run.files.get(ARTIFACTS + record.trace)
    if not file or file.private or file.size > limits.MB:
        return record
    repeats = 1 if record.lat_ms.value > SLOW_CALL_MS else PROFILED_CALLS
    # A cell may name any file as its trace.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        trace = msgspec.json.decode(store.path(run, ARTIFACTS + record.trace).read_bytes())
        call = msgspec.convert(one_call(trace, record.impl, repeats), Call)
        return msgspec.structs.replace(record, call=call)
    return record
