"""The spec of a chart of every turn's time, thinned until its file is small."""

import math
from collections.abc import Mapping, Sequence

from site_builder.render.charts.content import part
from site_builder.render.charts.specs import Chart, TurnDot, TurnLines, TurnsChart
from site_builder.report import numbers

MOST_LAUNCHES = 16
_MOST_TURNS = 700
_MOST_RETAKEN = 36


def turns_chart(
    workload: str,
    turns: Mapping[str, Sequence[Sequence[float]]],
    colours: Mapping[str, int],
    retaken: Mapping[str, Sequence[tuple[int, float]]] = {},
) -> Chart | None:
    """`turns[label][launch]` holds times in ms. Launches count from 0, in `retaken` too."""
    shown = {label: each[:MOST_LAUNCHES] for label, each in turns.items()}
    shown = {label: each for label, each in shown.items() if any(each)}
    all_launches = [launch for each in shown.values() for launch in each]
    times = [ms for launch in all_launches for ms in launch]
    if len(times) < 2:
        return None
    launches = max(map(len, shown.values()))
    longest = max(map(len, all_launches))
    title = f"Turns on {workload}"
    title += part(launches, max(map(len, turns.values())), "first", "launches")
    group = 1
    if len(times) > _MOST_TURNS:
        group = math.ceil(2 * len(times) / _MOST_TURNS)
        title += f" (the fastest and slowest of every {group} turns)"
    again = {label: _retaken(retaken.get(label, ()), launches) for label in shown}
    stride = max(math.ceil(sum(map(len, again.values())) / _MOST_RETAKEN), 1)
    if stride > 1:
        title += f" (1 in {stride} of the retaken turns)"
    contenders = []
    for label, own in shown.items():
        lines = [_thinned(_placed(each, index, longest), group) for index, each in enumerate(own)]
        contenders.append(TurnLines(tuple(lines), tuple(again[label][::stride])))
    return TurnsChart(
        title=title,
        alt=f"The time of each turn of {', '.join(shown)} on {workload}, launch by launch, "
        f"between {numbers.duration(min(times))} and {numbers.duration(max(times))}.",
        legend=tuple(shown),
        colours=tuple(colours[label] for label in shown),
        launches=launches,
        contenders=tuple(contenders),
    )


def _placed(times: Sequence[float], launch: int, slots: int) -> list[TurnDot]:
    """They keep clear of the separators, which stand half way between launches' numbers."""
    start = launch + 0.6
    return [TurnDot(start + 0.8 * (index + 0.5) / slots, ms) for index, ms in enumerate(times)]


def _retaken(retaken: Sequence[tuple[int, float]], launches: int) -> list[TurnDot]:
    """Only their launch is known, so they are spread across it."""
    placed = []
    for launch in range(launches):
        times = [ms for index, ms in retaken if index == launch]
        placed += _placed(times, launch, len(times))
    return placed


def _thinned(turns: Sequence[TurnDot], group: int) -> tuple[TurnDot, ...]:
    """The extremes of each group stay, so that no spike is lost."""
    kept: set[TurnDot] = set()
    for start in range(0, len(turns), group):
        by_time = sorted(turns[start : start + group], key=lambda turn: turn.ms)
        kept.update((by_time[0], by_time[-1]))
    return tuple(turn for turn in turns if turn in kept)
