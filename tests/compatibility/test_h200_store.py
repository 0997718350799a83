"""`tests/h200/store.tar.gz` is a store that `273dcbf` wrote on an H200. Never edit it."""

import json

import pytest

from tests.h200 import import_store
from tests.render.markup import Markup


@pytest.fixture
def h200(site):
    import_store(site)
    return site


def test_it_imports_whole_and_its_tables_show_what_a_caller_waits(h200):
    source, store = h200.root.parent / "h200/results", h200.root / "results"
    files = [p.relative_to(source) for p in source.glob("*/**/*") if p.is_file()]
    assert len(files) > 150
    assert [p for p in files if (source / p).read_bytes() != (store / p).read_bytes()] == []
    for found, problems in (h200.store.load(), h200.store.load_matches()):
        assert (len(found), problems) == (5, [])
    (table,) = json.loads((h200.output / "_ops/activation.json").read_text())["tables"]
    assert table["table"] == "cba430ea3a"
    entries = {entry["impl"]: entry for entry in table["entries"]}
    compiled = entries["torch_compile"]
    assert compiled["speedup"]["value"] == pytest.approx(2.59, abs=0.005)
    assert {each["timer"] for each in compiled["workloads"]} == {"events"}
    assert compiled["doubt"] == "slower by wall time"
    assert entries["triton_fused"]["doubt"] is None
    assert "86.3 µs" in (h200.output / "_ops/activation.html").read_text()
    # That release kept only the traces, which hold a timeline and each kernel's launch.
    page = h200.html("_compare/activation")
    launch = "32 registers, 0 B of shared memory, a grid of 128×1×1 blocks of 128×1×1 threads"
    assert f"swiglu_kernel: {launch}, an estimated occupancy of 6%." in Markup(page).text
    assert 'class="timeline lanes"' in page
    assert "probably because it launches 2 kernels" in page
