"""KernelBench's format, on problems of our own."""

import pytest
import torch
from torch import nn

from kernels_benchmark_tools import kernelbench_operation, run_benchmark
from tests.catalogue.support import QUICK, outcome

pytestmark = pytest.mark.torch

PROBLEM = '''import torch
import torch.nn as nn

class Model(nn.Module):
    """Two layers of one size, a third, and what makes a model depend on its mode."""
    def __init__(self, width, bias_shape):
        super(Model, self).__init__()
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width, width)
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.norm = nn.BatchNorm1d(width)
        self.dropout = nn.Dropout(0.5)

    def forward(self, x, rows, gain):
        return self.dropout(self.norm(self.second(self.first(x[rows]).tanh()))) * gain + self.bias

batch_size, width = 1 << 30, 1 << 20
bias_shape = (width,)  # follows width

def get_inputs():
    return [torch.randn(batch_size, width), torch.randperm(batch_size), 1.5]

def get_init_inputs():
    return [width, bias_shape]
'''
SIZES = {"batch_size": 16, "width": 8}
PASSED = ("passed", None)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "7_Two layers.py"
    path.write_text(PROBLEM)
    return path


def model_new(order=("first", "second", "bias"), prefix="", gain=1.0):
    """Draws its weights in this order, under these names, and folds `gain` into the bias."""

    class ModelNew(nn.Module):
        def __init__(self, width, bias_shape):
            super().__init__()
            for name in order:
                is_bias = name == "bias"
                part = (
                    nn.Parameter(gain * torch.randn(width)) if is_bias else nn.Linear(width, width)
                )
                setattr(self, prefix + name, part)

        def forward(self, x, rows, scale):
            first, second, bias = (getattr(self, prefix + n) for n in ("first", "second", "bias"))
            x = second(first(x[rows]).tanh())
            return nn.functional.batch_norm(x, None, None, training=True) * scale + bias / gain

    return ModelNew


def run(path, impl, sizes=SIZES, **options):
    run_benchmark(kernelbench_operation(path, sizes), "new", impl_func=impl, **QUICK, **options)


def test_sizes_are_replaced_and_those_made_from_them_follow(records, path):
    run(path, model_new(), [SIZES, {"name": "wider", "batch_size": 16, "width": 12}])
    small, wider = records()
    assert [outcome(small), outcome(wider)] == [PASSED, PASSED]
    assert (small["op"], small["wl"]["name"]) == ("7_Two_layers", "batch_size16_width8")
    assert (wider["wl"]["name"], wider["wl"]["bias_shape"]) == ("wider", [12])
    assert small["speedup"] is not None
    assert "reference_precision" not in {warning["code"] for warning in small["warnings"]}


@pytest.mark.parametrize(
    "options",
    [
        {"prefix": "my_"},
        {"gain": 4.0},
        {"order": ("bias", "first", "second")},
        {"order": ("second", "first", "bias")},
    ],
    ids=["renamed", "folded", "reordered", "swapped"],
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_model_new_gets_the_same_weights(records, path, options, dtype):
    run(path, model_new(**options), dtype=dtype)
    assert [outcome(record) for record in records()] == [PASSED]


def test_a_wrong_model_new_is_wrong(records, path):
    class ModelNew(model_new()):
        def forward(self, x, rows, scale):
            return super().forward(x, rows, scale) - self.bias

    run(path, ModelNew)
    assert records()[0]["status"] == "wrong"


def test_a_solution_file_is_an_implementation_and_sees_the_new_sizes(records, path):
    solution = PROBLEM.replace("Model", "ModelNew").replace("x[rows]", "x[rows].view(-1, width)")
    path.with_name("solution.py").write_text(solution)
    run(path, path.with_name("solution.py"))
    assert [outcome(record) for record in records()] == [PASSED]


def test_the_operations_digest_follows_its_code_alone(records, path):
    versions = [
        PROBLEM,
        "\ufeff" + PROBLEM.replace("follows width", "é").replace("Two", "2").replace("\n", "\r\n"),
        PROBLEM + "\nclass ModelNew(Model):\n    pass\n",
        PROBLEM.replace("1.5]", "2.5]"),
    ]
    for number, text in enumerate(versions):
        copy = path.parent / str(number) / path.name
        copy.parent.mkdir()
        copy.write_bytes(text.encode())
        run(copy, model_new())
    assert [outcome(record) for record in records()] == [PASSED] * 4
    digests = [record["op_digest"] for record in records()]
    assert [digest == digests[0] for digest in digests] == [True, True, True, False]


def test_implementations_have_their_own_digests(records, path):
    run(path, model_new())
    run(path, model_new(gain=2.0))
    assert len({record["impl_digest"] for record in records()}) == 2


@pytest.mark.parametrize(
    ("text", "sizes", "message"),
    [
        (PROBLEM, {"batchsize": 4}, "no size named 'batchsize'. Did you mean 'batch_size'"),
        (PROBLEM, "width", "must be a dict"),
        (PROBLEM.replace("get_init_inputs", "init"), SIZES, "does not define get_init_inputs"),
        ("class Model(:\n", None, r"layers\.py is not valid Python.*line 1"),
        (None, None, r"Cannot read .*layers\.py"),
    ],
)
def test_a_mistake_is_explained(path, text, sizes, message):
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(ValueError, match=message):
        kernelbench_operation(path, sizes)


HIDDEN_STATE = """import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.5, batch_first=True)
        self.lstm = nn.LSTM(32, 32, 2, dropout=0.5, batch_first=True)
        self.norm = nn.BatchNorm1d(12)
        self.projection = torch.randn(32, 16)

    def forward(self, x):
        x = self.norm(self.lstm(self.encoder(x))[0]) @ self.projection
        return nn.functional.dropout(x, 0.5, self.training)

def get_inputs():
    return [torch.randn(8, 12, 32)]

def get_init_inputs():
    return []
"""


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_model_with_dropout_and_a_plain_tensor_passes_against_itself(records, path, dtype):
    path.write_text(HIDDEN_STATE)
    path.with_name("solution.py").write_text(HIDDEN_STATE.replace("Model", "ModelNew"))
    run(path, path.with_name("solution.py"), None, dtype=dtype)
    [record] = records()
    assert outcome(record) == PASSED
    assert record["speedup"] is not None
    assert "reference_precision" not in {warning["code"] for warning in record["warnings"]}
