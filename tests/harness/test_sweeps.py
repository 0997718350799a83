import numpy
import pytest

from kernels_benchmark_tools import sweep
from tests.harness.support import operation, softmax


def test_every_combination_is_a_workload_named_by_all_of_its_axes():
    assert sweep(rows=(2, 4), cols=8, layout=["row", "column"])[::3] == [
        {"name": "rows2_cols8_layout-row", "rows": 2, "cols": 8, "layout": "row"},
        {"name": "rows4_cols8_layout-column", "rows": 4, "cols": 8, "layout": "column"},
    ]
    assert sweep(shape=[(2, 3)]) == [{"name": "shape2x3", "shape": (2, 3)}]
    assert [wl["name"] for wl in sweep(name="T{n}", n=range(1, 3), k=5)] == ["T1", "T2"]


@pytest.mark.parametrize("values", [2 ** numpy.arange(1, 3), (2**n for n in (1, 2))], ids=type)
def test_other_kinds_of_list_give_plain_numbers(values):
    found = sweep(n=values)
    assert found == sweep(n=[2, 4])
    assert type(found[0]["n"]) is int


def test_a_sweep_runs_and_may_vary_the_dtype(bench):
    op = operation(workloads=sweep(rows=[2, 4], cols=64, dtype=["float32", "bfloat16"]))
    rows = [(r["wl"]["rows"], r["wl"]["dtype"], r["ok"]) for r in bench(op, softmax, every=True)]
    assert rows == [(rows, dtype, True) for rows in (2, 4) for dtype in ("float32", "bfloat16")]


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({}, "has no axis"),
        ({"rows": []}, r"sweep\(rows=...\) has no values"),
        ({"rows": {1, 2}}, "is a set, which has no order. Give a list"),
        ({"rows": [1, 1]}, "two workloads the name 'rows1'"),
        ({"name": "same", "rows": [1, 2]}, "put every axis that varies in name="),
        ({"name": "{cols}", "rows": [1]}, r"name='{cols}'.* uses only {rows}"),
        ({"name": ["a"], "rows": [1]}, "cannot be filled in"),
        ({"a": range(100), "b": range(100)}, "over 1,000 workloads"),
    ],
)
def test_an_unusable_sweep_is_explained(axes, message):
    with pytest.raises(ValueError, match=message):
        sweep(**axes)
