"""Each workload is compiled as if it were alone."""

import pytest
import torch

from kernels_benchmark_tools.timing.contender import Role
from tests.harness.support import checked, codes, operation


@pytest.fixture(autouse=True)
def _fresh_dynamo(bench):
    yield
    torch._dynamo.reset()


def bump(x, times=1):
    return (x.cos() + x) * times / times


def sizes(*rows):
    return operation(bump, workloads=[{"name": f"r{n}", "rows": n, "cols": 16} for n in rows])


class Backend:
    """Notes which code served each size: the size that it was compiled at, and if it is dynamic."""

    def __init__(self):
        self.served, self.compiled = {}, 0

    def __call__(self, graph, examples):
        self.compiled += 1
        is_dynamic = any(isinstance(each, torch.SymInt) for each in examples)
        rows = next(each for each in examples if isinstance(each, torch.Tensor)).shape[0]
        rows = rows.node.hint if isinstance(rows, torch.SymInt) else rows

        def run(*args):
            x = next(each for each in args if isinstance(each, torch.Tensor))
            self.served.setdefault(len(x), set()).add((rows, is_dynamic))
            return graph(*args)

        return run


@pytest.mark.parametrize("dynamic", [None, False, True])
def test_each_of_ten_workloads_runs_code_that_was_compiled_for_it(bench, dynamic):
    backend, rows = Backend(), range(2, 12)
    limit = torch._dynamo.config.recompile_limit
    records = bench(sizes(*rows), torch.compile(bump, backend=backend, dynamic=dynamic), every=True)
    assert backend.served == {n: {(n, bool(dynamic))} for n in rows}
    assert all(each["ok"] and "eager_fallback" not in codes(each) for each in records)
    assert torch._dynamo.config.recompile_limit == limit


def test_tries_that_the_script_used_up_beforehand_do_not_make_a_workload_eager(bench):
    backend = Backend()
    kernel = torch.compile(bump, backend=backend, dynamic=False)
    for rows in range(20, 30):
        kernel(torch.randn(rows, 16))
    assert "eager_fallback" not in codes(bench(sizes(4), kernel))
    assert backend.served[4] == {(4, False)}


def test_each_configuration_gets_static_code(bench):
    backend, configs = Backend(), [{"times": 2**n} for n in range(1, 11)]
    record = bench(sizes(4), torch.compile(bump, backend=backend), configs=configs)
    assert (backend.served, backend.compiled) == ({4: {(4, False)}}, 10)
    assert "eager_fallback" not in codes(record)


@pytest.mark.parametrize("dynamic", [None, True])
def test_workloads_that_a_match_holds_together_keep_their_own_code(dynamic):
    backend = Backend()
    kernel = torch.compile(bump, backend=backend, dynamic=dynamic)
    held = [checked(sizes(n), kernel) for n in (4, 8)]
    for benchmark in held * 2:
        benchmark.warm_up()
        benchmark.take_turn(Role.IMPLEMENTATION)
    assert backend.served == {n: {(n, bool(dynamic))} for n in (4, 8)}
    assert backend.compiled == (6 if dynamic else 2)


def test_a_function_that_passes_the_limit_by_itself_is_flagged_on_each_workload(bench):
    compiled = torch.compile(bump, backend="eager", dynamic=False)

    def kernel(x):
        return [compiled(x, 2**n) for n in range(10)][-1]

    records = bench(sizes(4, 8), kernel, every=True)
    assert ["eager_fallback" in codes(each) for each in records] == [True, True]


def test_a_suppressed_error_of_the_compiler_is_flagged_on_each_workload(bench):
    def broken(graph, examples):
        raise RuntimeError("no compiler")

    with torch._dynamo.config.patch(suppress_errors=True):
        records = bench(sizes(4, 8), torch.compile(bump, backend=broken), every=True)
    assert ["eager_fallback" in codes(each) for each in records] == [True, True]


def test_a_compiler_that_is_switched_off_is_flagged(bench):
    with torch._dynamo.config.patch(disable=True):
        assert "eager_fallback" in codes(bench(sizes(4), torch.compile(bump, backend="eager")))
