import re
import runpy
from functools import cached_property, partial
from itertools import count

import pytest
import torch

from kernels_benchmark_tools import kernelbench_operation
from kernels_benchmark_tools.results.digest import digest
from tests.harness.support import operation, softmax

SOURCE = """
import torch.nn.functional as F
import torch
from functools import partial
EPS, GAIN = 1e-6, 2.0

def helper(value, other, *, causal=False):
    return value - other if causal else value

class Model(torch.nn.Module):
    def __init__(self, width):
        super(Model, self).__init__()
        self.linear = torch.nn.Linear(width, width)

    def shifted(self, rows, amount):
        return rows + amount

    def forward(this, batch):
        return this.shifted(batch, amount=1)

bound = partial(helper, causal=True)

def make(scale, start):
    def kernel(x, bias=start):
        import math as maths
        total = helper(x, other=EPS) * GAIN
        def inner(term):
            nonlocal total
            total += term
        try:
            inner(term=sum(item * maths.pi for item in x))
        except ValueError as error:
            print(error)
        return F.relu(Model(width=4)(bound(total, x))) * scale + bias
    return kernel

target = make(3, 5)
"""
NAMES = "F EPS GAIN helper value other causal Model width rows amount this batch bound scale start"
NAMES += " kernel x bias maths total inner term item error"
PROBLEM = """
import torch
size = 4

def squash(values):
    return values.tanh()

class Model(torch.nn.Module):
    def forward(self, x):
        hidden = squash(values=x)
        return hidden + 1

def get_inputs():
    return [torch.randn(size)]

def get_init_inputs():
    return []
"""
SMALL = """
import torch
EPS = 1e-6

def helper(x):
    return x * x

class Model(torch.nn.Module):
    def forward(self, x):
        return x + 1

def make(scale):
    def f(x, bias=2):
        return Model()(helper(x)) * scale + EPS + bias, f"{x:>{bias}}"
    return f

target = make(3)
unused = 1
"""


def renamed(source, name):
    assert re.search(rf"\b{name}\b", source)
    return re.sub(rf"\b{name}\b", "zz", source)


@pytest.fixture
def write(tmp_path):
    numbers = count()

    def file_with(source):
        path = tmp_path / f"cell{next(numbers)}.py"
        path.write_bytes(source.encode())
        return path

    return file_with


@pytest.fixture
def of(write):
    return lambda source: digest(runpy.run_path(str(write(source)))["target"])


@pytest.mark.parametrize("name", NAMES.split())
def test_names_do_not_count(of, name):
    assert of(renamed(SOURCE, name)) == of(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1e-6", "1e-5"),
        ("EPS, GAIN =", "GAIN, EPS ="),
        ("value - other", "other - value"),
        ("(value, other,", "(other, value,"),
        ("causal=False", "causal=True"),
        ("causal=True", "causal=False"),
        ("make(3, 5)", "make(3, 6)"),
        ("make(3, 5)", "make(4, 5)"),
        ("sum(", "max("),
        ("F.relu", "F.gelu"),
        ("import math", "import cmath"),
        ("rows + amount", "rows + rows"),
        ("item * maths", "x * maths"),
    ],
)
def test_what_is_computed_counts(of, old, new):
    assert old in SOURCE
    assert of(SOURCE.replace(old, new)) != of(SOURCE)


def test_a_digest_is_the_same_on_every_machine_and_python(of):
    assert of(SOURCE) == "sha256:4f8c90cc1e6a90cd8143dda6b5483bede1b72e812006fcfc0b42f218db4f60ba"


def test_a_name_that_hides_another_is_a_variable_of_its_own(of):
    assert of("target = lambda x: [x for x in x]") == of("target = lambda x: [y for y in x]")
    assert of("y = 1\ntarget = lambda x: [y for y in x] + [y]") == of(
        "z = 1\ntarget = lambda x: [y for y in x] + [z]"
    )


def test_a_librarys_keyword_is_no_parameter_of_the_users(of):
    source = "import torch\ntarget = lambda x, {0}: torch.sum(x, {1}={0})"
    assert of(source.format("dim", "dim")) == of(source.format("axis", "dim"))
    assert of(source.format("dim", "dim")) != of(source.format("dim", "dtype"))


def test_parameters_that_change_places_under_their_keywords_count(of):
    source = "def f({0}, {1}): return {0} - {1}\ntarget = lambda x: f(a=x, b=1)"
    assert of(source.format("a", "b")) != of(source.format("b", "a"))


def test_a_helper_in_a_support_module_counts_by_its_code(of, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def using(module, name, parameter, sign):
        helper = f"def {name}({parameter}): return {sign}{parameter}"
        (tmp_path / f"{module}.py").write_text(helper)
        return of(f"import {module}\ntarget = lambda x: {module}.{name}({parameter}=x)")

    first = using("fingerprint_a", "f", "a", "-")
    assert first == using("fingerprint_b", "g", "b", "-") != using("fingerprint_c", "f", "a", "+")


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("numpy.array([1, {}])", 2, 3),
        ("numpy.arange(5000)[::2] == {}", 2500, 2502),
        ("numpy.zeros(4, '{}')", "int32", "float32"),
        ("numpy.array([None, {}])", 2, 3),
        ("numpy.float32({})", 2, 3),
        ("numpy.dtype('{}')", "int32", "float32"),
        ("numpy.{}", "exp", "log"),
        ("torch.tensor([1.0, {}])", 2, 3),
        ("torch.tensor({}, dtype=torch.bfloat16)", 2, 3),
        ("dict(mask=[torch.ones(3, 3).triu({}).bool().t()])", 0, 1),
        ("torch.tensor([0, {}]).to_sparse()", 2, 3),
        ("torch.sparse_coo_tensor([[0], [{}]], [1.0], (10**8, 10**8))", 2, 3),
        ("torch.tensor([[0.0, {}]]).to_sparse_csr()", 2, 3),
        ("torch.tensor([{}j]).conj()", 2, 3),
        ("torch.tensor([{}]).matmul", 2, 3),
        ("torch.empty(0, {})", 2, 3),
        ("torch.empty({}, device='meta')", 2, 3),
        ("types.SimpleNamespace(eps={})", 2, 3),
        ("fractions.Fraction(1, {})", 2, 3),
        ("{}.exp", "math", "torch"),
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_captured_values_count(of, template, one, other):
    pytest.importorskip("numpy")
    source = (
        f"import fractions, math, numpy, torch, types\nC = {template}\ntarget = lambda x: (x, C)"
    )
    assert of(source.format(one)) == of(source.format(one)) != of(source.format(other))


@pytest.mark.parametrize(
    "captured", ["torch.nn.Linear({}, 2)", "Own({})", "Own({}).linear.weight", "torch.randn({}, 8)"]
)
def test_random_weights_count_by_shape_alone(of, captured):
    source = f"""
import torch
class Own(torch.nn.Module):
    def __init__(self, n):
        super().__init__()
        self.linear = torch.nn.Linear(n, 2).requires_grad_(False)
        self.scale = torch.nn.Parameter(torch.randn(n))
        self.register_buffer("projection", torch.randn(n))
        self.shift = torch.randn(n)
C = {captured}
target = lambda x: (x, C)
"""
    assert of(source.format(3)) == of(source.format(3)) != of(source.format(4))


def test_functions_without_source_differ_by_their_code_and_values():
    functions = [eval("lambda x: x + 1"), eval("lambda x: x + 2")]
    functions += [eval("lambda x: x + C", {"C": torch.tensor(value)}) for value in (1, 2)]
    assert len({digest(function) for function in functions}) == 4


def test_names_in_a_kernelbench_file_do_not_count(write):
    def of_problem(source):
        op = kernelbench_operation(write(source))
        return digest(op.make_inputs, op.reference)

    others = [renamed(PROBLEM, name) for name in ("size", "squash", "values", "x", "hidden")]
    others.append(PROBLEM + "class ModelNew(Model):\n    pass\n")
    assert {of_problem(source) for source in others} == {of_problem(PROBLEM)}
    assert of_problem(PROBLEM.replace("+ 1", "+ 2")) != of_problem(PROBLEM)


def test_a_kernelbench_solution_file_counts_by_its_model(write):
    op, solution = kernelbench_operation(write(PROBLEM)), PROBLEM.replace("Model", "ModelNew")
    sources = [solution, renamed(solution, "hidden"), solution.replace("+ 1", "+ 2")]
    first, same, other = (digest(op._adopt(write(source))) for source in sources)
    assert first == same != other


def test_a_record_has_the_fingerprints_of_its_operation_and_its_baseline(bench):
    first = bench(operation(lambda x: x.softmax(-1)), softmax)
    second = bench(operation(lambda y: y.softmax(-1)), softmax)
    third = bench(operation(softmax, baseline=lambda x: x.softmax(1)), softmax)
    assert first["op_digest"] == first["op_fingerprint"] == second["op_fingerprint"]
    assert first["baseline"]["digest"] == second["baseline"]["fingerprint"]
    assert first["baseline"]["fingerprint"] != third["baseline"]["fingerprint"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x * x", "(x  *\n   x)  # squared"),
        ("def helper(x):", 'def helper(x: int) -> int:\n    """Squares."""'),
        ("unused = 1", "unused = 2"),
        ("\n", "\r\n"),
        ("\nimport torch", "\ufeff\n\n\nimport torch"),
    ],
)
def test_comments_layout_and_unrelated_code_do_not_count(of, old, new):
    assert of(SMALL.replace(old, new)) == of(SMALL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1e-6", "1e-5"),
        ("x * x", "x + x"),
        ("x + 1", "x + 2"),
        ("make(3)", "make(4)"),
        ("bias=2", "bias=3"),
    ],
)
def test_whatever_the_function_uses_counts(of, old, new):
    assert of(SMALL.replace(old, new)) != of(SMALL)


def test_lambdas_on_one_line_are_told_apart(of):
    line = "target = [lambda x: x + 1, lambda x: x - 1, lambda x: x if x else 2][{}]"
    digests = [of(line.format(index)) for index in range(3)]
    assert len(set(digests)) == 3
    assert digests[1] == of("target = lambda x: x - 1")
    assert digests[2] == of("target = lambda x: x if x else 2")


def test_a_support_module_counts(of, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = "import {} as lib\ntarget = lambda x: lib.f(x)"
    for name, body in {"digest_a": "x", "digest_b": "x", "digest_c": "-x"}.items():
        (tmp_path / f"{name}.py").write_text(f"def f(x): return {body}")
    a, b, c = (of(source.format(f"digest_{letter}")) for letter in "abc")
    assert a == b != c


def test_the_folder_that_a_cell_runs_in_does_not_count(of, tmp_path, monkeypatch):
    digests = set()
    for name in "ab":
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        digests.add(of("import os\nW = os.path.abspath('w.pt')\ntarget = lambda: open(W)"))
    assert len(digests) == 1


def test_functions_without_source_partials_and_builtins_differ_by_content():
    functions = [eval("lambda x: x + 1"), eval("lambda x: x + 2"), torch.relu, torch.tanh]
    functions += [partial(torch.softmax, dim=0), partial(torch.softmax, dim=1)]
    functions += [torch.nn.Linear(2, 3), torch.nn.Linear(2, 4), torch.ops.aten.relu]
    assert len({digest(function) for function in functions}) == len(functions)


def test_library_wrappers_are_looked_through():
    def f(x):
        return f(x - 1) if x else 0

    assert digest(torch.no_grad()(f)) == digest(f)


def test_an_object_counts_by_its_class_and_its_state(of):
    source = """
class Scale:
    def __init__(self, by): self._by = by
    def __call__(self, x): return x * self._by
target = Scale(2)
"""
    variants = [source, source.replace("(2)", "(3)"), source.replace("x *", "x +")]
    assert len({of(variant) for variant in variants}) == 3


def test_a_cached_property_counts_by_its_code_and_a_nameless_descriptor_by_its_kind():
    class Field:
        def __get__(self, instance, owner):
            return 1

    def kernel_with(scale):
        class Kernel:
            field = Field()
            factor = cached_property(lambda self: scale)

        return Kernel()

    assert digest(kernel_with(2)) == digest(kernel_with(2)) != digest(kernel_with(3))
