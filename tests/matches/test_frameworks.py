"""A JAX kernel in a Jupyter notebook and a FlashInfer-Bench solution meet in one real match."""

import json

import pytest

from tests import flashinfer_files
from tests.jupyter_files import notebook
from tests.matches.cells import UNDISTURBED
from tests.support import TORCH, script

pytestmark = pytest.mark.torch

OPERATION = f"""
from kernels_benchmark_tools import flashinfer_operation, flashinfer_solution, run_benchmark
{UNDISTURBED}
op = flashinfer_operation("_data/definition.json", "_data/workloads/gather.jsonl")
"""
IN_JAX = """
import time, jax

@jax.jit
def gather(x, order, scale):
    y = x[order].astype("float32") * scale
    return y.astype(x.dtype), y.sum(-1)

def slowly(*args):
    time.sleep(0.002)
    return gather(*args)

run_benchmark(op, "slow_jax", impl_func=slowly, framework="jax")
"""


def test_they_are_ranked_together_and_the_solution_is_on_its_page(site):
    site.env["OMP_NUM_THREADS"] = "1"
    flashinfer_files.write_data_set(site.root / "cells/_data")
    code = f"# SPDX-License-Identifier: Apache-2.0\n{flashinfer_files.FILLING}# <b>\n"
    site.write("cells/solution.json", json.dumps(flashinfer_files.solution(code)))
    packages, inputs = [*TORCH, "numpy", "safetensors"], ["_data/blob"]
    call = 'run_benchmark(op, "solution", impl_func=flashinfer_solution("solution.json"))'
    site.page("solved", OPERATION + call, packages, inputs=inputs)
    header = script("", [*packages, "jax"], inputs=inputs)
    site.write("cells/in_jax.ipynb", notebook(header, OPERATION, IN_JAX))
    site.build()

    (match,) = (json.loads(path.read_text()) for path in site.store.root.glob("matches/*.json"))
    assert (match["method"], match.get("dropouts", [])) == ("turns", [])
    (table,) = json.loads((site.output / "_ops/gather_h64.json").read_text())["tables"]
    solution, in_jax = table["entries"]
    assert (solution["impl"], in_jax["impl"]) == ("solution", "slow_jax")
    assert {row["framework"] for row in in_jax["workloads"]} == {"jax"}
    assert all(row["time_ms"]["value"] > 2 > row["speedup"]["value"] for row in in_jax["workloads"])
    page = site.html("solved")
    assert "solution by_index_select, by Example Lab. Licence: Apache-2.0." in page
    assert "index_select" in page and "# &lt;b&gt;" in page
    assert "The reference of the FlashInfer-Bench definition gather_h64." in page


def test_a_workloads_file_that_git_ignores_gets_the_remedy(site):
    site.git("init")
    site.write(".gitignore", "*.jsonl\n")
    site.write("cells/op/definition.json", json.dumps(flashinfer_files.definition()))
    site.write("cells/op/sizes.jsonl", "")
    code = """
        from kernels_benchmark_tools import flashinfer_operation
        flashinfer_operation("definition.json", "sizes.jsonl")
    """
    site.page("op/a", code, TORCH)
    site.build(status=1)
    assert 'inputs = ["sizes.jsonl"]' in site.said
