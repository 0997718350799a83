import re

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
