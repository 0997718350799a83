"""With `calls`, overall figures and ranks go by the total time."""

import pytest

from tests.factories import Results, record, tables_of

TIMES = {"lopsided": {"small": 0.1, "large": 12.0}, "even": {"small": 1.0, "large": 10.0}}


def ranking(folder, calls, *, played):
    results = Results(folder)
    for impl, times in TIMES.items():
        rows = [record(impl, name, ms) | {"calls": calls.get(name)} for name, ms in times.items()]
        results.add(impl, rows)
    if played:
        results.play()
    (table,) = next(iter(tables_of(results.site(), results.records(), results.matches).values()))
    return {entry.impl: entry for entry in table.ranking.entries}


@pytest.mark.parametrize(
    ("calls", "winner"),
    [
        ({}, "lopsided"),
        ({"small": 1, "large": 30}, "even"),
        ({"small": 90, "large": 1}, "lopsided"),
    ],
)
def test_the_rank_follows_the_time(tmp_path, calls, winner):
    entries = ranking(tmp_path, calls, played=True)
    assert min(entries.values(), key=lambda entry: entry.rank.place).impl == winner
    assert entries["even"].rank.place != entries["lopsided"].rank.place


@pytest.mark.parametrize("played", [False, True])
def test_the_overall_time_is_the_total(tmp_path, played):
    entries = ranking(tmp_path, {"small": 2, "large": 30}, played=played)
    assert entries["even"].time.value == pytest.approx(302, rel=0.02)
    assert entries["even"].speedup.value / entries["lopsided"].speedup.value == pytest.approx(
        360.2 / 302, rel=0.02
    )
