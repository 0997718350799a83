import runpy
from functools import cached_property, partial
from itertools import count

import pytest
import torch

from kernels_benchmark_tools.results.digest import digest

SOURCE = """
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


@pytest.fixture
def digest_of(tmp_path):
    numbers = count()

    def of(source):
        path = tmp_path / f"cell{next(numbers)}.py"
        path.write_bytes(source.encode())
        return digest(runpy.run_path(str(path))["target"])

    return of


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
def test_comments_layout_and_unrelated_code_do_not_count(digest_of, old, new):
    assert digest_of(SOURCE.replace(old, new)) == digest_of(SOURCE)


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
def test_whatever_the_function_uses_counts(digest_of, old, new):
    assert digest_of(SOURCE.replace(old, new)) != digest_of(SOURCE)


def test_a_digest_is_the_same_on_every_machine_and_python(digest_of):
    assert (
        digest_of(SOURCE)
        == "sha256:28ad9045e3f31e1d02752a5ad38d9954924778872c4b1a9280d4c7850b8378d0"
    )


def test_lambdas_on_one_line_are_told_apart(digest_of):
    line = "target = [lambda x: x + 1, lambda x: x - 1, lambda x: x if x else 2][{}]"
    digests = [digest_of(line.format(index)) for index in range(3)]
    assert len(set(digests)) == 3
    assert digests[1] == digest_of("target = lambda x: x - 1")
    assert digests[2] == digest_of("target = lambda x: x if x else 2")


def test_a_support_module_counts(digest_of, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = "import {} as lib\ntarget = lambda x: lib.f(x)"
    for name, body in {"digest_a": "x", "digest_b": "x", "digest_c": "-x"}.items():
        (tmp_path / f"{name}.py").write_text(f"def f(x): return {body}")
    a, b, c = (digest_of(source.format(f"digest_{letter}")) for letter in "abc")
    assert a == b != c


def test_the_folder_that_a_cell_runs_in_does_not_count(digest_of, tmp_path, monkeypatch):
    digests = set()
    for name in "ab":
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        digests.add(digest_of("import os\nW = os.path.abspath('w.pt')\ntarget = lambda: open(W)"))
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


def test_an_object_counts_by_its_class_and_its_state(digest_of):
    source = """
class Scale:
    def __init__(self, by): self._by = by
    def __call__(self, x): return x * self._by
target = Scale(2)
"""
    variants = [source, source.replace("(2)", "(3)"), source.replace("x *", "x +")]
    assert len({digest_of(variant) for variant in variants}) == 3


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
