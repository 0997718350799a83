import os
import signal
import sys
import textwrap

import psutil
import pytest
import torch

from kernels_benchmark_tools import Evaluator, Operation, kernelbench_operation
from kernels_benchmark_tools.frameworks import torch_flags

RIGHT = "def kernel(x):\n    return x.softmax(-1)\n"
OPENING = """
import os, resource, signal, subprocess, sys, time, torch
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
"""
FAULTS = {
    "wrong": ("def kernel(x): return x.softmax(0)", "wrong", "output is off by"),
    "syntax": ("def kernel(x) return x", "load", "line 4"),
    "import": ("import no_such_package", "load", "no_such_package"),
    "empty": ("", "load", "neither a function `kernel`"),
    "exit": ("sys.exit()", "load", "SystemExit"),
    "raises": ("def kernel(x): return x @ x", "exception", "line 4, in kernel"),
    "segfault": ("def kernel(x): signal.raise_signal(11)", "crash", "line 4 in kernel"),
    "leaves": ("def kernel(x): os._exit(0)", "crash", "exited with status 0"),
    "patch": ("torch.softmax = kernel = lambda x, *_: x", "patched", "torch.softmax"),
    "late_patch": (
        "def kernel(x):\n    torch.Tensor.relu = lambda x: x\n    return x.softmax(-1)",
        "patched",
        "torch.Tensor.relu",
    ),
}


def write(folder, code, name="candidate.py"):
    (folder / name).write_text(OPENING + code)
    return folder / name


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("evaluator") / "reference.log"


@pytest.fixture(scope="module")
def judge(log):
    def reference(x):
        with log.open("a") as file:
            print(x.dtype, file=file)
        return torch.softmax(x, -1)

    operation = Operation(
        "softmax",
        [{"name": "small"}],
        lambda wl, dtype, device: torch.randn(8, 64),
        reference,
        baseline=lambda x: torch.softmax(x, -1),
    )
    before = torch_flags.read()
    torch.set_num_threads(1)
    made = Evaluator(operation, device="cpu", reps=6)
    torch_flags.apply(before)
    with made:
        yield made


@pytest.mark.parametrize(("code", "cause", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_costs_only_its_own_result(judge, tmp_path, code, cause, words):
    result = judge.evaluate(write(tmp_path, code))
    assert (result.ok, result.cause, result.speedup) == (False, cause, None)
    assert words in result.error
    assert judge.evaluate(write(tmp_path, RIGHT)).speedup


def test_the_reference_s_answers_are_computed_once(judge, log, tmp_path):
    before = log.read_text()
    assert judge.evaluate(write(tmp_path, RIGHT)).ok
    assert log.read_text() == before != ""


def test_a_candidate_may_be_a_function_with_options_of_its_own(judge):
    assert judge.evaluate(lambda x, tile: x.softmax(-1), configs=[{"tile": 1}]).config == {
        "tile": 1
    }


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the server")
def test_a_hang_ends_with_all_that_it_started(judge, tmp_path):
    code = f"""
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
open({str(tmp_path / "pids")!r}, "w").write(f"{{os.getpid()}} {{child.pid}}")
signal.signal(signal.SIGTERM, signal.SIG_IGN)
# It is slow to print its stack, as on a busy machine.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
while not signal.sigpending(): time.sleep(0.01)
time.sleep(0.4); signal.pthread_sigmask(signal.SIG_SETMASK, []); time.sleep(600)
"""
    result = judge.evaluate(write(tmp_path, code), timeout=5)
    assert result.cause == "timeout" and "in <module>" in result.error
    assert not any(psutil.pid_exists(int(pid)) for pid in (tmp_path / "pids").read_text().split())


@pytest.mark.parametrize("kind", [RuntimeError, TimeoutError])
def test_a_call_that_its_caller_gives_up_leaves_no_answer_for_the_next(judge, tmp_path, kind):
    def give_up(*_):
        raise kind

    code = f"os.kill({os.getpid()}, signal.SIGUSR2)\n{RIGHT}"
    before = signal.signal(signal.SIGUSR2, give_up)
    with pytest.raises(kind):
        judge.evaluate(write(tmp_path, code))
    signal.signal(signal.SIGUSR2, before)
    assert judge.evaluate(lambda x: x.softmax(0)).status == "wrong"


def test_a_flag_that_a_candidate_sets_is_its_own(judge, tmp_path):
    result = judge.evaluate(write(tmp_path, "torch.backends.mkldnn.enabled = False\n" + RIGHT))
    assert any("mkldnn.enabled=False; the baseline did not" in each for each in result.warnings)


def test_a_kernelbench_problem_takes_a_model_and_leaves_no_process(tmp_path, bench):
    model = textwrap.dedent("""
        class Model(torch.nn.Module):
            def __init__(self, width):
                super().__init__()
                self.layer = torch.nn.Linear(width, width)
            def forward(self, x):
                return self.layer(x).relu()
    """)
    sizes = "width = 999\nget_inputs = lambda: [torch.randn(8, width)]\n"
    problem = write(tmp_path, model + sizes + "get_init_inputs = lambda: [width]", "problem.py")
    solution = model.replace("Model", "ModelNew")
    before = psutil.Process().children(recursive=True)
    with Evaluator(kernelbench_operation(problem, {"width": 16}), reps=6) as judge:
        assert judge.evaluate(write(tmp_path, solution)).ok
        assert judge.evaluate(write(tmp_path, solution.replace("relu", "abs"))).status == "wrong"
        assert judge.evaluate("absent.py").cause == "load"
    assert set(psutil.Process().children(recursive=True)) <= set(before)


def test_where_no_fork_can_follow_the_reference_each_candidate_loads_its_answers(tmp_path, bench):
    jnp = pytest.importorskip("jax.numpy")
    log = tmp_path / "reference.log"

    def reference(x):
        if x.dtype == torch.float64:
            with log.open("a") as file:
                print(os.getpid(), file=file)
        return x.exp()

    with Evaluator(reference, torch.randn(64), framework="jax", reps=6) as judge:
        assert judge.evaluate(lambda x: jnp.exp(x)).ok
    assert len(set(log.read_text().split())) == 1
