"""The digests that stored records hold. A change to any of them splits users' histories."""

import runpy
from pathlib import Path

import pytest

from kernels_benchmark_tools import KernelTypeEnum
from kernels_benchmark_tools.operations import built_in
from kernels_benchmark_tools.results.digest import digest
from tests.harness.support import read

# Of the operation, and of its baseline.
BUILT_IN = {
    "activation": (
        "75947d0a18827487bc96175c784001cadbc169bf48ec065c9a21293589c67855",
        "bd302f44390e545e27e409ab082c9f3e0d25bea874af0365b335c85d7be4072a",
    ),
    "attention": (
        "fbbe0e8d2da3cb8c78dd7a116be57dff69a8d414338554efe645e2ab4262a50e",
        "94087466f8b8d77f4be1735e3b905b3694f9b2f5f6d783576b3b5c134ab45a0a",
    ),
    "attention_causal": (
        "97a78138dca1e6e44890b409b2e8e2268efb73519cbf1bc3288425fc5f5fbeb2",
        "fb78be09425f10bbd105c0b8f5557c6962effca7f298a3437b7369f6e53b6a36",
    ),
    "attention_varlen": (
        "b0a8519b0d45806ccd7b6d1ec459a10e34bfe12ec14d0c574bb76853db50f210",
        "625405d7fce7ca5448bb7eb7e7552366e90402e20af719257cf8270f70a20336",
    ),
    "causal_conv1d": (
        "acc245b65d2921143e5af784ecb6a4e5deae40a693e1b1363a4568c1ab1cd7cd",
        "9e82348119a01020580a716a9b29242a64285b60a07d81b58965d7f9f9f9e230",
    ),
    "deformable_detr": (
        "486179f1fe792b04abd9f8b3f97e5dd43f46cbd7a66ef6eea770738529d99d3c",
        "dbc1c4724d5a0a074693ed0632d0f1a58f29325265008c058aef24afedbcd418",
    ),
    "gemm_logsumexp": (
        "33440889e37be85f3f21153a8d7a93e6c6aea8dcf2fd21ad62ce33557ea85529",
        "33fb302a6829ff1880ea2a49ba8fcb823ba8f1929ccf3235227df9cbe9f352ae",
    ),
    "gqa_paged_prefill": (
        "9f14203aa566eddc02a4f64937f58a8bdaf3d1f33009cd6d7a54920529cfaaef",
        "41b926087b215c0579f0e81629d4822682ed8b8215cec45a873b35a0a1fcbb40",
    ),
    "int8_matmul": (
        "67233fbea8f166f4fd427df3d94c396a34b4cdb82efe7543baabc0b1157f210b",
        "e2ef286895684598b67def99cd5b584b9a29b46df9ea72bbeb2f09d4e1546787",
    ),
    "layer_norm": (
        "877cbce2b7d6b6f3e810b315c384bfe9ca3037007f4fbe1235170876be9d05dd",
        "d3f74267ce85b61ec5b65440d7252b4ed1f9d38ecc92af3ef93a689707765193",
    ),
    "linear_cross_entropy": (
        "177faff6bd6e96c8ca67058d420576dd5cd27c92e24dc396d102a46bae04f8ca",
        "0b76e2a1db242de3522f7ede2f6fac11b957407029c82a2eafd07f072b9b7fc3",
    ),
    "openai_moe": (
        "5ff589d04f454435e2cbc7b018f3dbcc11e4678469a396133e00ef91b5e5e6e4",
        "28ba2fbfd7226362cf6158f3d248ba0d9c0cf7f6fa0c5c9df19a78a6da76ab9c",
    ),
    "relu": (
        "a856fcc67e0e4f6c329180334d08bfab54bb877cdd1f4f1230dc25e3c2a4d503",
        "cb3f1ec50e2fb081797c5a1a5c19d476d7d8033afc87f7e663731b6f64b63f15",
    ),
    "rms_norm": (
        "a3b68c1b5bf5027c30f18daffbc7ed3d3618e5edcd15367d8e4f66b13406d261",
        "95baf5718b75e87ec4daaf934d943865de1e0e8e5d08127fcf9df877d5964e43",
    ),
    "rotary": (
        "1a50073852dd2b702089613b2330369995b91d2e8c726ff1f4c66d44a7138144",
        "1b36b742c27480b3f3240d91743bfe5b5d224d081aa7074380700755bf2acd9e",
    ),
    "softmax": (
        "08f3796cc77842da6b1253c4e4c9df7fc73be177c0662b80fed39f1c4ac9fb91",
        "32909a2273e564b72840915133c0ac45264075a5b74e05dcdbdc276c89cd5b68",
    ),
    "topk": (
        "146791e41b23a118c3e0f72dd54452213f47caa440c9ed7b1213b9d2475e85ee",
        "56a2bef6525ed17ae9897bb2c4247f716feb6c99be871ece14e4cafd5d03a5bd",
    ),
}
KERNELBENCH = (
    "fabfe66444b0e838f494e7a6c6c9c7ac843a4c894c8a6147c8f4fe7232dba6c0",
    "0be16df2a99b9cb52aa43b2f7f5e73f79b5b4882fb583fa2c9598b921796fa46",
)
ADAPTED = {
    "model class": KERNELBENCH,
    "solution file": KERNELBENCH,
    "kernels class": (
        "90a00c2be42af02b783ee26112d0a5c115b389dfc0383f1c1053db25a3e75c68",
        "0ac5a87d7b0c0ed8c50e47bc73873bbbb838ccaccffe7e5e21d3f1dc164e0277",
    ),
}
PROBLEM = """
import torch
size = 4

class Model(torch.nn.Module):
    def forward(self, x):
        return x.tanh()

def get_inputs():
    return [torch.randn(size)]

def get_init_inputs():
    return []
"""
CELL = """
import torch
from kernels_benchmark_tools import kernelbench_operation, run_benchmark, run_benchmark_class

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x)

class Doubling:
    def setup(self):
        self.x = torch.randn(4)

    def benchmark_base(self):
        self.out = self.x + self.x

    def verify_base(self):
        return 2 * self.x

problem = kernelbench_operation("problem.py", name="adapted")
run_benchmark(problem, "model class", impl_func=ModelNew, reps=1, warmup=0)
run_benchmark(problem, "solution file", impl_func="solution.py", reps=1, warmup=0)
run_benchmark_class(Doubling, None, "kernels class", name="adapted", reps=1, warmup=0)
"""


def bare(*digests):
    return tuple(text.removeprefix("sha256:") for text in digests)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_operations(name):
    op = built_in(KernelTypeEnum(name))
    definition = digest(op.make_inputs, op.reference, op.tolerance, *filter(None, [op.check]))
    assert bare(definition, digest(op.effective_baseline)) == BUILT_IN[name]


def test_every_built_in_operation_is_pinned():
    assert set(BUILT_IN) == {member.value for member in KernelTypeEnum}


@pytest.mark.usefixtures("bench")
def test_adapters():
    Path("problem.py").write_text(PROBLEM)
    Path("solution.py").write_text(PROBLEM.replace("Model", "ModelNew"))
    Path("cell.py").write_text(CELL)
    runpy.run_path(str(Path("cell.py").absolute()))
    found = {
        record["impl"]: bare(record["op_digest"], record["baseline"]["digest"])
        for record in read("adapted")
    }
    assert found == ADAPTED
    assert len({record["impl_digest"] for record in read("adapted")}) == 3
