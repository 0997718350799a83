import math
import random
import statistics

import pytest

from kernels_benchmark_tools import stats
from kernels_benchmark_tools.results.report import number


def test_a_summary_agrees_with_the_standard_library():
    chance = random.Random(0)
    times = [*(chance.uniform(1, 2) for _ in range(40)), 9.0]
    summary, cuts = stats.summarize(times), statistics.quantiles(times, n=20, method="inclusive")
    expected = {"p10": cuts[1], "p50": cuts[9], "p90": cuts[17], "iqr": cuts[14] - cuts[4]}
    expected |= {"std": statistics.stdev(times), "min": min(times), "max": 9, "outliers": 1}
    assert {key: summary[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("n", [6, 7, 12, 20, 101, 1000])
def test_the_interval_is_the_narrowest_with_95_percent(n):
    low, high = stats.median_interval(range(n))

    def coverage(rank):
        return 1 - 2 * sum(math.comb(n, k) for k in range(rank + 1)) / 2**n

    assert high == n - 1 - low
    assert coverage(low) >= 0.95 > coverage(low + 1)


@pytest.mark.parametrize(
    ("speedups", "verdict"),
    [
        ([1.001, 1.03, 1.5], "faster"),
        ([0.999, 1.03, 1.5], "inconclusive"),
        ([0.995, 1.0, 1.019], "same"),
        ([1.002, 1.015, 1.018], "same"),
        ([0.9, 0.985, 0.995], "inconclusive"),
        ([0.9, 0.97, 0.999], "slower"),
    ],
)
def test_a_records_verdict_follows_the_rule_of_the_pages(speedups, verdict):
    assert stats.speedup([1.0] * 6, speedups * 2).verdict == verdict


def test_equal_sides_are_rarely_called_different_under_heavy_noise():
    chance = random.Random(1)

    def side():
        return [chance.paretovariate(3) for _ in range(60)]

    verdicts = [stats.speedup(side(), side()).verdict for _ in range(500)]
    assert verdicts.count("faster") + verdicts.count("slower") <= 25


def test_numbers_have_three_significant_digits():
    values = [0.004237, 0.09996, 1, 12345, 0, None]
    assert [number(v) for v in values] == ["0.00424", "0.100", "1.00", "12300", "0", "-"]
