import re

import pytest
import torch

from tests.harness.support import operation, softmax


def test_a_wrong_result_is_printed_with_its_place_and_its_workload(bench, capsys):
    def spoils_one(x):
        result = softmax(x)
        result[1, 2] = torch.pi
        return result

    record = bench(operation(), spoils_one)
    printed = capsys.readouterr().out
    assert re.search(r"at \[1, 2\]: got 3\.14159274, expected 0\.0*\d{1,9}\n", printed)
    (axes,) = re.findall(r"^Workload: (.+)$", printed, re.MULTILINE)
    assert len(axes.split(", ")) == len(record["wl"]) - 1
    assert "dtype=float32" in axes


@pytest.mark.usefixtures("under_builder")
@pytest.mark.parametrize(("ms", "verdict"), [(1, "faster"), (2, "same"), (4, "slower")])
def test_the_log_has_one_process_s_figures_and_no_verdict(bench, clock, capsys, ms, verdict):
    record = bench(operation(baseline=clock.taking(2)), clock.taking(ms))
    printed = capsys.readouterr().out
    assert record["speedup"]["verdict"] == verdict
    assert f"speedup {2 / ms:.3f}x" in printed
    assert "figures are of this one process" in printed
    assert not re.search("faster|slower|same|inconclusive", printed)
