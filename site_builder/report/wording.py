"""The sentences in which a table explains itself."""

from collections.abc import Sequence

from site_builder.analysis.estimates import FLOORS
from site_builder.analysis.results import Column, Entry, Setting
from site_builder.support.text import count

_STATISTICS = {"mean": "means", "min": "minima", "time": "figures of an unstated kind"}
_HOST_TIME, _HOST_SPEEDUP = {"a host time": FLOORS.host_time}, {"a speedup": FLOORS.speedup}
_DEVICE_TIME = {"a device time": FLOORS.device_time}
_DEVICE_SPEEDUP = {"a speedup on the device": FLOORS.device_speedup}


def listed(names: Sequence[str], most: int = 4) -> str:
    """`a`, `a and b`, `a, b, c and 9 more`."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def summary(entries: Sequence[Entry], leaders: Sequence[Entry], columns: Sequence[Column]) -> str:
    ranked = sum(entry.rank is not None for entry in entries)
    shared = sum(column.shared for column in columns)
    over = f"over {count(shared, 'workload' if shared == len(columns) else 'shared workload')}"
    if len(leaders) > 1:
        return f"No winner: {listed([entry.label for entry in leaders])} are tied {over}."
    if leaders and ranked == 1:
        return f"{leaders[0].label} is the only implementation ranked here."
    if leaders:
        return f"{leaders[0].label} is the fastest of {ranked}, {over}."
    if sum(_is_sound(entry) for entry in entries) > 1:
        return "No winner: there is no workload on which every implementation ran."
    return "No winner: no implementation here is both current and correct."


def _is_sound(entry: Entry) -> bool:
    found = [result for result in entry.results if result]
    return any(r.rank for r in found) and not any(r.status == "wrong" for r in found)


def notes(setting: Setting, entries: Sequence[Entry], columns: Sequence[Column]) -> tuple[str, ...]:
    ranked = [[r for e in entries if (r := e.results[i]) and r.rank] for i in range(len(columns))]
    contested = [column for column, found in zip(columns, ranked, strict=True) if len(found) > 1]
    unshared = any(
        column.basis == "time" and sum(bool(result.speedup) for result in found) > 1
        for column, found in zip(columns, ranked, strict=True)
    )
    wrong = [e.label for e in entries if any(r and r.status == "wrong" for r in e.results)]
    found = [_basis(setting, contested)]
    if unshared:
        found.append("Each speedup is against that run's own baseline: they may not compare.")
    if setting.source and any(r.record.corr.ok is None for results in ranked for r in results):
        found.append("The source does not say that the outputs were checked.")
    if any(column.wall for column in columns):
        found.append("Timers differ, so times here are wall times, which include the launch.")
    if setting.statistic in _STATISTICS:
        found.append(f"The source reports {_STATISTICS[setting.statistic]}, not medians.")
    if wrong:
        found.append(f"A wrong result leaves {listed(wrong)} without an overall rank.")
    return tuple(filter(None, (*found, _floors(entries, columns))))


def _basis(setting: Setting, contested: Sequence[Column]) -> str:
    paired = sum(column.basis == "speedup" for column in contested)
    by_speedup = "speedups over one baseline, timed in pairs with each implementation"
    if not contested:
        return ""
    if paired == len(contested):
        return f"Ranks compare {by_speedup}, since those vary less between runs than times do."
    if not paired:
        return f"Ranks compare the {setting.statistic}, as there is no shared baseline."
    where = count(paired, "workload")
    return f"On {where}, ranks compare {by_speedup}; on the rest, the {setting.statistic}."


def _floors(entries: Sequence[Entry], columns: Sequence[Column]) -> str:
    floors: dict[str, float] = {}
    for entry in entries:
        for result, column in zip(entry.results, columns, strict=True):
            if result and result.time and result.time.runs == 1:
                on_host = column.wall or result.record.timer == "wall"
                floors |= _HOST_TIME if on_host else _DEVICE_TIME
                if result.speedup:
                    floors |= _HOST_SPEEDUP if on_host else _DEVICE_SPEEDUP
    if not floors:
        return ""
    reach = listed([f"{floor:.0%} for {name}" for name, floor in sorted(floors.items())])
    return (
        f"One run does not show the spread between runs, so its interval reaches at least {reach}."
    )
