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
        "25f527249391579d8da508a5be4b47f0e15923496202834af869730ecbf6c55f",
        "0fda2439ecb8733d818770cb8d3873e219e42f7363e904fd68d42722666d8960",
    ),
    "attention": (
        "de3c7794c31c5de14865f9c17e70c045f378d190d0e02388fa7e19e7ba3971f3",
        "19e311ea612822c73cfb2e6449d07f4d4c1939b508116d3d4b814ad7c8d02034",
    ),
    "attention_causal": (
        "3b8003dd9372c16eb7876adbdf15eb34b4daf64edbaed3e9593c830d6a6c7536",
        "fbb9c57ac6a92f7a417bc1bab337cc74bc86d290e6aa15fa1a71dc383c3b7280",
    ),
    "attention_varlen": (
        "6b74877893f6b570a1e11218a54e1c8b2643c22e4fa686f0f4d425096c0f195f",
        "9df692b113317468e0f03dc3f7b1396cdd6f41a190f59b8ff8e48de64ff7d2e3",
    ),
    "causal_conv1d": (
        "64e87598b8e051fc7329d8feecfe78799c77b20a6e0055d3ffd247c316b9161b",
        "deec5a78cb7f0283e7c4722781764740f9e4242825bcb002ac8aad209d86e270",
    ),
    "deformable_detr": (
        "b03daf6ab5ace1d01957efa5a1900dbcd4beb2ad3dc5663b60b41460712a5da6",
        "601973dfd09ffbd41a0a9e5d0e6d723ffbe8a2fb8a2666f20eb7bf3ef4ad0fc6",
    ),
    "gemm_logsumexp": (
        "40c5ff398b42a08e6d5da65d3c7605f3296c5a0a68f8744304b339ab4e37e823",
        "820539a99a455f0efe4a0a87567286f0959fc3e4649e5be72f95c17b5b161b61",
    ),
    "gqa_paged_prefill": (
        "4d90a0a382b4385f3ffd7947ffe3dcc259150d542ae46375840d22435509152c",
        "1e773554b9207d94658b2a5cd2a198efbe9754c1d709031e1d332b557c1e2e2f",
    ),
    "layer_norm": (
        "3831aadced0c1378b556b0575afe385b10a514589857f41339b046725af9234e",
        "eabe6986064f57eb998b27f69be4aec1f09f822dd4222c2b130f57c82e47fb45",
    ),
    "openai_moe": (
        "e110973bd7e34f92912e6d9dedbf34c6929187ad55c505b3fd3263faf5bb88e9",
        "ec561166f4bf59d7982dba3b188e5e924438e775197fdd8a61fb314f3e250508",
    ),
    "relu": (
        "843cdee6033f55870eb30119ae3eb10b98a891ef933516b1ace3f7e0cdc6dcd4",
        "f5647a71b9d1cb4f70beaaf96293f260e6bce1ee2a8fae7868c8105b5caee037",
    ),
    "rms_norm": (
        "2a0c375d7866bfa56a3f68a9766a01c81cf798c0d31ac355a3a42d29675056b4",
        "7dd91184e3756875ce6819df082d83282d22be77923368cc7383bebff4faf3fa",
    ),
    "rotary": (
        "d821b062af20a2f6373f031bf961e9f5c2dda7630e5fc61499ba98dff8042f9e",
        "fbeaac63913980f124e73d6e89424bb41b8d5341beb911abd1f187ba716df94b",
    ),
    "int8_matmul": (
        "acea4cdf13826ef0148da3eaa5d681da3fd13646f7924ff641fe1ff13b11097f",
        "7a5c8dcfcc7f9d9d212f8557cefb664761ad1de2e614c7e7a6a409fb1f0739f1",
    ),
    "linear_cross_entropy": (
        "58e2c2b087b9d5de1ce1f340712c9675aed1f55a5ab4b1785cb66cd788e6dd73",
        "f29b94431929f1e18b6e2946c94d07068ad55d536d501a5922207bc188360fd4",
    ),
    "softmax": (
        "5cff45519a0f61896c35eee65861041e808c2f4582456711cd7c728e13f02e77",
        "1c869ea8c45eaca4d2ae2d9055f58c961827aa0acf4ab34227efe8d6d2331191",
    ),
    "topk": (
        "1ef23e1e0be7006f6d7cc5ca8ac813de482aa2057ac3dae89875e536070057c0",
        "5bc3d208b6fcc2616d240ce2ce4a23c91b0a242c1e2fb5e5365492569853e6b0",
    ),
}
# The same, and of the implementation.
ADAPTED = {
    "model class": (
        "960fed747238582ba33fe66c8b40407b2016f26e947140ec3ba6557013d58753",
        "774b6e6f6fdea328c5c41663529f62db6c737497efa905f6df57d2ee239ea127",
        "dfe971cde79b656015910d7e72ac2f1089342fa4d40d1926ac3d51c325e754bf",
    ),
    "solution file": (
        "960fed747238582ba33fe66c8b40407b2016f26e947140ec3ba6557013d58753",
        "774b6e6f6fdea328c5c41663529f62db6c737497efa905f6df57d2ee239ea127",
        "f062ab35a759cc4762645aad033bb71edaac41297ac8eed05d9ee0d1227453f9",
    ),
    "kernels class": (
        "8d4c4acee53140de5abd7029225a2ba5a9ff482de177f27edca4eb30db8f7d90",
        "bacfc704b21538a784fb7ab4d4edf5f512c96db32d403b880d66ae29ea57fde6",
        "929b4a29efbd223adbfee05a734c3a4780a42dfbb2ea7b49f7a0cd9d10f236a4",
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
    definition = digest(op.make_inputs, op.reference, op.tolerance)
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
        record["impl"]: bare(
            record["op_digest"], record["baseline"]["digest"], record["impl_digest"]
        )
        for record in read("adapted")
    }
    assert found == ADAPTED
