"""A workload's profiler events, as a table."""

from site_builder.model.record import ProfileEvent, Record
from site_builder.report import grids, numbers
from site_builder.report.grids import Grid, Heading, Value, grid, words

_SHOWN_EVENTS = 200


def events_of(record: Record) -> list[ProfileEvent]:
    """Without the label around the calls, whose time is mostly the profiler's own."""
    return [event for event in record.profile if event.kernel or event.name != record.impl]


def profile_grid(record: Record) -> Grid:
    """Device columns appear only where the profiler saw the device work."""
    events = events_of(record)[:_SHOWN_EVENTS]
    host_total, device_total = _self_times(record)

    def micro(us: float | None) -> Value:
        return grids.time(us / 1000) if us else Value()

    def share(us: float | None, total: float) -> Value:
        return Value(f"{us / total:.1%}", us, "muted") if us and total > 0 else Value()

    return grid(
        [
            (words("Name"), Value(e.name, tone="kernel")),
            (Heading("Calls"), grids.whole(e.calls)),
            (Heading("Self CPU"), micro(e.self_cpu_us)),
            (Heading("Self CPU %"), share(e.self_cpu_us, host_total)),
            (Heading("CPU total"), micro(e.cpu_us)),
            (Heading("CPU per call"), micro((e.cpu_us or 0) / (e.calls or 1))),
            (Heading("Self device"), micro(e.self_device_us)),
            (Heading("Self device %"), share(e.self_device_us, device_total)),
            (Heading("Device total"), micro(e.device_us)),
            (Heading("Device per call"), micro((e.device_us or 0) / (e.calls or 1))),
        ]
        for e in events
    )


def profile_totals(record: Record) -> str:
    totals = zip(("CPU", "device"), _self_times(record), strict=True)
    return " ".join(
        f"Self {side} time: {numbers.duration(us / 1000)}." for side, us in totals if us
    )


def _self_times(record: Record) -> tuple[float, float]:
    events = events_of(record)
    host = sum(event.self_cpu_us or 0 for event in events)
    # An operator's row repeats the device time of its kernels.
    counted = [event for event in events if event.kernel] or events
    return host, sum(event.self_device_us or 0 for event in counted)
