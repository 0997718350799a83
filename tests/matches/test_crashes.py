"""A kernel that ends its process, in a build."""

import sys

import pytest

from site_builder.store.records import read_run_records
from tests.matches.cells import harness_cell, matches, places


@pytest.mark.torch
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says if a fork is safe")
def test_a_crash_costs_its_row_and_the_other_rows_play(site):
    code = """
    def fragile(x):
        return os._exit(0) if len(x) == 64 else x + x

    both = {"reps": 6, "warmup": 1, "workloads": ["small", "large"]}
    result = run_benchmark(DOUBLE, "sound", impl_func=fragile, **both | {"workloads": ["large"]})
    # In a match, this must not keep the cell from its later benchmarks.
    print("read", result.time_ms.value > 0)
    run_benchmark(DOUBLE, "crashes", impl_func=fragile, **both)
    """
    harness_cell(site, "a", code)
    site.build(status=1)
    run = site.last("a")
    assert run.outcome == "wrong" and "exited with status 0" in run.reason
    records = read_run_records(site.store, run)
    assert [each.status for each in records] == ["passed", "error", "passed"]
    (match,) = matches(site)
    assert {each.impl for each in match.contenders} >= {"crashes", "sound"}
    assert (match.method, match.dropouts) == ("turns", ())
    assert places(site, "double")["crashes"] is None
