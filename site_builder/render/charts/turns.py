"""The chart of a match's turns, which is thinned until its file is small."""

import math
from collections.abc import Mapping, Sequence

from site_builder.render.charts.figures import part
from site_builder.render.charts.picture import MUTED, RULE, WIDTH, Chart, Picture, Row, Spot, colour
from site_builder.render.charts.scales import Scale, scale_of
from site_builder.report import numbers

MOST_LAUNCHES = 16
_MOST_TURNS = 700
_MOST_RETAKEN = 36


def turns_chart(
    workload: str,
    turns: Mapping[str, Sequence[Sequence[float]]],
    colours: Mapping[str, int],
    retaken: Mapping[str, Sequence[tuple[int, float]]] = {},
    cautions: dict[str, str] | None = None,
) -> Chart | None:
    """`turns[label][launch]` holds ms. Launches count from 0."""
    shown = {label: own[:MOST_LAUNCHES] for label, own in turns.items() if any(own[:MOST_LAUNCHES])}
    all_launches = [launch for each in shown.values() for launch in each]
    times = [ms for launch in all_launches for ms in launch]
    if len(times) < 2:
        return None
    launches, longest = max(map(len, shown.values())), max(map(len, all_launches))
    title = f"Turns on {workload}{part(launches, max(map(len, turns.values())), 'launches')}"
    group = 1
    if len(times) > _MOST_TURNS:
        group = math.ceil(2 * len(times) / _MOST_TURNS)
        title += f" (the fastest and slowest of every {group} turns)"
    again = {label: _retaken(retaken.get(label, ()), launches) for label in shown}
    stride = max(math.ceil(sum(map(len, again.values())) / _MOST_RETAKEN), 1)
    if stride > 1:
        title += f" (1 in {stride} of the retaken turns)"
    hollow = {label: own[::stride] for label, own in again.items()}
    picture = Picture(216, cautions, [(label, colours[label]) for label in shown])
    across, up = _draw_axes(
        picture, launches, times, [t for own in hollow.values() for _, t in own]
    )
    data: list[Row] = [("implementation", "launch", "time_ms", "retaken")]
    for place, (label, own) in enumerate(shown.items()):
        kept = [_thinned(_placed(each, n, longest), group) for n, each in enumerate(own) if each]
        lines = [[(across(x), up(ms)) for x, ms in line] for line in kept]
        picture.lines(lines, colour(colours[label]))
        # Each has its marker at another turn, so that equal lines can be told apart.
        picture.marks(
            (line[len(line) * place // len(shown)] for line in lines), colours[label], 4.5
        )
        spots = ((across(x), up(ms)) for x, ms in hollow[label])
        picture.marks(spots, colours[label], 5, hollow=True)
        data += [(label, round(x), ms, False) for line in kept for x, ms in line]
        data += [(label, round(x), ms, True) for x, ms in hollow[label]]
    return picture.chart(
        name="Turns",
        title=title,
        alt=f"The time of each turn of {', '.join(shown)} on {workload}, launch by launch, "
        f"between {numbers.duration(min(times))} and {numbers.duration(max(times))}.",
        table=data,
    )


def _draw_axes(
    picture: Picture, launches: int, times: list[float], retaken: list[float]
) -> tuple[Scale, Scale]:
    up = scale_of(times + retaken, "time", picture.height - 40, picture.top + 8)
    ticks = [(number, str(number)) for number in range(1, launches + 1)]
    across = Scale(0.5, launches + 0.5, up.label_width + 6, WIDTH - 4, ticks=ticks)
    up.label_beside(picture, across.start, across.end)
    across.label_below(picture, up.start + 15)
    between = (across(number + 0.5) for number in range(1, launches))
    picture.lines(([(x, up.start), (x, up.end)] for x in between), RULE)
    caption = "turns, by launch"
    if up.far_apart:
        caption += " · log time scale"
    if retaken:
        caption += " · hollow: retaken"
    picture.text(WIDTH / 2, picture.height - 6, caption, MUTED, "middle")
    return across, up


def _placed(times: Sequence[float], launch: int, slots: int) -> list[Spot]:
    """Around their launch's number, from 1, and clear of the rules half way between numbers."""
    return [(launch + 0.6 + 0.8 * (index + 0.5) / slots, ms) for index, ms in enumerate(times)]


def _retaken(retaken: Sequence[tuple[int, float]], launches: int) -> list[Spot]:
    """Only their launch is known, so they are spread across it."""
    placed = []
    for launch in range(launches):
        times = [ms for index, ms in retaken if index == launch]
        placed += _placed(times, launch, len(times))
    return placed


def _thinned(turns: Sequence[Spot], group: int) -> list[Spot]:
    """The extremes of each group stay, so that no spike is lost."""
    kept: set[Spot] = set()
    for start in range(0, len(turns), group):
        by_time = sorted(turns[start : start + group], key=lambda turn: turn[1])
        kept.update((by_time[0], by_time[-1]))
    return sorted(kept)
