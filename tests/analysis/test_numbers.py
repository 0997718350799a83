import math

import pytest

from site_builder.analysis.estimates import around
from site_builder.report import numbers


@pytest.mark.parametrize(
    ("ms", "text"),
    [
        (0.00412, "4.12 µs"),
        (0.05, "50.0 µs"),
        (0.9997, "1.00 ms"),
        (0.9994, "999 µs"),
        (1.2, "1.20 ms"),
        (0.0000123, "12.3 ns"),
        (12_500, "12.5 s"),
        (4_567_000, "4,570 s"),
        (None, "–"),
        (math.nan, "–"),
    ],
)
def test_a_time_has_three_digits_and_a_fitting_unit(ms, text):
    assert numbers.duration(ms) == text


def test_other_figures_have_three_digits_too():
    assert numbers.duration_range(0.98, 1.031) == "0.980–1.03 ms"
    assert (numbers.ratio(9.996), numbers.ratio(0.01234)) == ("10.0×", "0.0123×")
    assert (numbers.number(0), numbers.number(1.234e-7)) == ("0", "1.23e-07")
    assert (numbers.size(999), numbers.size(999_700)) == ("999 B", "1.00 MB")
    assert numbers.rate(4e6, 0.5, "B") == "8.00 GB/s"
    assert numbers.rate(None, 0.5, "FLOP") == "–"


def test_a_change_has_a_sign_and_no_negative_zero():
    found = [numbers.percent_change(factor) for factor in (1.15, 0.9, 0.99999)]
    assert found == ["+15.0%", "−10.0%", "+0.0%"]


def test_a_narrow_interval_does_not_print_as_a_point():
    assert numbers.ratio_range(1.428, 1.434) == "1.428–1.434×"
    assert numbers.ratio_range(1.41, 1.45) == "1.41–1.45×"
    assert numbers.ratio_range(1.003, 1.04) == "1.003–1.040×"
    assert numbers.ratio_and_range(around(1.06, 0.004, 3)) == "1.060× (1.056–1.064×)"
