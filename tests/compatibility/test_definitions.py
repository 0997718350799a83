"""A new run goes on in the table and the history of stored runs, whose digests are another kind."""

import json
import shutil
from pathlib import Path

import pytest

from site_builder.analysis.cohorts import Definitions
from tests.harness.test_released_digests import BUILT_IN
from tests.support import script

HERE = Path(__file__).parent
# The start of the stored digest of each operation, and of its baseline.
STORED = {
    "activation": "25f52724 0fda2439",
    "attention": "de3c7794 19e311ea",
    "attention_causal": "3b8003dd fbb9c57a",
    "attention_varlen": "6b748778 9df692b1",
    "causal_conv1d": "64e87598 deec5a78",
    "deformable_detr": "b03daf6a 601973df",
    "gemm_logsumexp": "40c5ff39 820539a9",
    "gqa_paged_prefill": "4d90a0a3 1e773554",
    "int8_matmul": "acea4cdf 7a5c8dcf",
    "layer_norm": "3831aadc eabe6986",
    "linear_cross_entropy": "58e2c2b0 f29b9443",
    "openai_moe": "e110973b ec561166",
    "relu": "843cdee6 f5647a71",
    "rms_norm": "2a0c375d 7dd91184",
    "rotary": "d821b062 fbeaac63",
    "softmax": "5cff4551 1c869ea8",
    "topk": "b6f93c3b 5bc3d208",
}


def tables(site, op):
    return json.loads((site.output / f"_ops/{op}.json").read_text())["tables"]


@pytest.mark.torch
def test_a_built_in_operation_goes_on_from_records_that_have_no_fingerprint(site):
    stored = next(HERE.glob("format-1/results/runs/*/artifacts/relu.jsonl"))
    (site.root / "cells").mkdir(exist_ok=True)
    shutil.copy(stored, site.root / "cells/stored.txt")
    site.page("old", "import shutil; shutil.copy('stored.txt', 'relu.jsonl')")
    site.build("--no-match", status=1)
    (before,) = tables(site, "relu")
    code = (HERE / "format-1/cells/measured.py").read_text().rpartition("# ///\n")[2]
    site.write("cells/new.py", script(code))
    threads = json.loads(stored.read_text().splitlines()[0])["env"]["threads"]
    site.env["OMP_NUM_THREADS"] = str(threads)
    site.build("--no-match", "--system-env", status=1)
    (after,) = tables(site, "relu")
    assert after["table"] == before["table"]
    assert len(after["entries"]) == 2 * len(before["entries"])


def test_an_operation_of_ones_own_goes_on_from_records_that_have_a_fingerprint():
    stored = min(HERE.glob("matches-1/results/runs/*/artifacts/gate.jsonl"))
    old = json.loads(stored.read_text().splitlines()[0])
    definitions, new = Definitions(), old["op_fingerprint"]
    assert definitions.id_of(old["op_digest"], new) == old["op_digest"] != new
    assert definitions.id_of(new, new) == old["op_digest"]


@pytest.mark.torch
@pytest.mark.parametrize("name", STORED)
def test_every_released_operation_and_baseline_is_known_by_its_stored_digest(name):
    ids = [Definitions().id_of(f"sha256:{new}", f"sha256:{new}") for new in BUILT_IN[name]]
    assert " ".join(each[7:15] for each in ids) == STORED[name]
