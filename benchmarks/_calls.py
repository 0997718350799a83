"""The library's side of `costs.py`: `python _calls.py NAME SIZE` prints one function's seconds.

They leave out the imports and the making of inputs. The peers and floors are here too, so that all
have the same kernel.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

Work = Callable[[], object]

WIDTH = 512
_CANDIDATES = (
    "x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w",
    "torch.nn.functional.rms_norm(x, w.shape, w, 1e-6)",
    "x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * w",
    "x * w * (x.pow(2).sum(-1, keepdim=True) / len(w) + 1e-6).rsqrt()",
)
"""All are right, since a wrong one is judged sooner."""
_CANDIDATE_ROWS = 16


def reference(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w


def kernel(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return (x * w).mul_(x.square().mean(-1, keepdim=True).add_(1e-6).rsqrt_())


def inputs(rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.randn(rows, WIDTH), torch.randn(WIDTH)


def seconds(work: Work, repeats: int = 3) -> float:
    taken = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return statistics.median(taken)


def both_once(rows: int) -> float:
    x, w = inputs(rows)
    return seconds(lambda: (kernel(x, w), reference(x.double(), w.double())))


def assert_close(rows: int) -> float:
    x, w = inputs(rows)
    return seconds(lambda: torch.testing.assert_close(kernel(x, w), reference(x, w)))


def assert_correct(rows: int) -> float:
    from kernels_benchmark_tools import assert_correct

    x, w = inputs(rows)
    return seconds(lambda: assert_correct(kernel, reference, x, w))


def check_and_time(*given: Any) -> None:
    """The peer of `evaluate`, with the same arguments."""
    from torch.utils.benchmark import Timer

    ours, theirs, *args = given
    torch.testing.assert_close(ours(*args), theirs(*args))
    for each in (ours, theirs):
        names = {"each": each, "args": args}
        Timer("each(*args)", globals=names, num_threads=torch.get_num_threads()).blocked_autorange()


def timers(rows: int) -> float:
    import_module("torch.utils.benchmark")
    return seconds(partial(check_and_time, kernel, reference, *inputs(rows)), 1)


def evaluate(rows: int) -> float:
    from kernels_benchmark_tools import evaluate

    x, w = inputs(rows)

    def check_and_time() -> None:
        assert evaluate(kernel, reference, x, w).speedup

    return seconds(check_and_time)


def evaluator(candidates: int) -> float:
    """Without the start of its server."""
    from kernels_benchmark_tools import Evaluator

    with (
        tempfile.TemporaryDirectory() as folder,
        Evaluator(reference, *inputs(_CANDIDATE_ROWS)) as judge,
    ):

        def search() -> None:
            for number in range(candidates):
                file = Path(folder, f"candidate_{number}.py")
                body = _CANDIDATES[number % len(_CANDIDATES)]
                file.write_text(f"import torch\n\ndef kernel(x, w):\n    return {body}\n")
                assert judge.evaluate(file).ok

        return seconds(search, 1)


def _model(layers: int) -> tuple[torch.nn.Module, Work]:
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
    x = torch.randn(1, 64, 256)
    return model, torch.no_grad()(lambda: model(x))


def step(layers: int) -> float:
    return seconds(_model(layers)[1])


def profiler(layers: int) -> float:
    forward = _model(layers)[1]

    def profile() -> None:
        with torch.profiler.profile(record_shapes=True) as session:
            forward()
        assert session.key_averages(group_by_input_shape=True).table()

    return seconds(profile)


def capture(layers: int) -> float:
    from kernels_benchmark_tools import capture

    model, forward = _model(layers)
    return seconds(lambda: capture(model, {"forward": forward}, name="m").operation("LayerNorm"))


def each_once(workloads: int) -> float:
    """The user's own work in a script of so many workloads."""
    for rows in range(1, workloads + 1):
        x, w = inputs(rows)
        kernel(x, w), reference(x.double(), w.double())
    return 0.0


def each_timed(workloads: int) -> float:
    return sum(map(timers, range(1, workloads + 1)))


if __name__ == "__main__":
    print(globals()[sys.argv[1]](int(sys.argv[2])))
