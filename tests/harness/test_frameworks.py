"""Kernels in real NumPy and JAX meet the same check, guards and timing as those in torch."""

import hashlib
import os
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from kernels_benchmark_tools import threads
from tests.harness.support import assert_wrong, codes, operation

both = pytest.mark.parametrize("framework", ["numpy", "jax"])
on_linux = pytest.mark.skipif(not threads.threads(), reason="only Linux lists a process's threads")
ARRAYS = {"numpy": np, "jax": jnp}


def softmax_in(framework):
    def softmax(x):
        weights = ARRAYS[framework].exp(x - x.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    return jax.jit(softmax) if framework == "jax" else softmax


@both
def test_a_right_kernel_passes_on_its_own_arrays(bench, framework):
    kinds, softmax = set(), softmax_in(framework)

    def kernel(x):
        kinds.add(type(x))
        return softmax(x)

    record = bench(operation(), kernel, framework=framework)
    assert (record["status"], kinds) == ("passed", {type(ARRAYS[framework].zeros(1))})
    version = {"numpy": np, "jax": jax}[framework].__version__
    assert (record["env"]["framework"], record["env"]["framework_version"]) == (framework, version)
    assert record["speedup"] and not codes(record) & {"no_profile", "no_peak", "flags_changed"}
    # So small an output cannot be seen outside torch, and must not pass for no memory at all.
    assert (record["peak_bytes"], record["baseline_peak_bytes"]) == (None, 4 * 64 * 4)


@both
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda y: y * 1.001, "output"),
        (lambda y: y[::-1], "output"),
        (lambda y: y[:, :-1], "has shape [4, 63]"),
        (lambda y: y.astype("float16"), "has dtype torch.float16"),
        (lambda y: None, "is None"),
    ],
)
def test_a_wrong_kernel_is_refused(bench, framework, spoil, reason):
    softmax = softmax_in(framework)
    assert_wrong(bench(operation(), lambda x: spoil(softmax(x)), framework=framework), reason)


@both
def test_an_answer_kept_by_shape_is_refused(bench, framework):
    kept, softmax = {}, softmax_in(framework)
    record = bench(operation(), lambda x: kept.setdefault(x.shape, softmax(x)), framework=framework)
    assert_wrong(record, "on a second seed")


@both
def test_an_answer_kept_by_the_arrays_identity_never_serves(bench, framework):
    seen, softmax = [], softmax_in(framework)
    bench(operation(), lambda x: seen.append(x) or softmax(x), framework=framework)
    assert len({id(x) for x in seen}) == len(seen) > 10


@both
def test_an_answer_kept_by_value_is_timed_on_new_values(bench, clock, framework):
    kept, compute = {}, clock.taking(10, softmax_in(framework))

    def remembering(x):
        key = hashlib.sha256(np.asarray(x).tobytes()).digest()
        if key not in kept:
            kept[key] = compute(x)
        return kept[key]

    op = operation(baseline=clock.taking(10))
    record = bench(op, clock.taking(1, remembering), framework=framework)
    assert "remembers_inputs" in codes(record)
    assert record["lat_ms"]["p50"] == pytest.approx(11, rel=1e-2)


def test_jax_is_waited_for_and_its_compiling_is_apart(bench, clock):
    def slowly(x):
        time.sleep(0.02)
        return clock.taking(7, np.array)(x)

    @jax.jit
    def kernel(x):
        clock.taking(500, int)()
        x = jnp.tanh(x @ x.T) @ x * 0 + x
        return [jax.pure_callback(slowly, jax.ShapeDtypeStruct(x.shape, x.dtype), x)]

    record = bench(operation(lambda x: [x + 0], rows=256, cols=256), kernel, framework="jax")
    assert record["lat_ms"]["min"] == pytest.approx(7, rel=1e-2)
    assert record["compile_ms"] == pytest.approx(507, rel=1e-2)


@both
def test_converting_is_not_timed(bench, clock, monkeypatch, framework):
    from kernels_benchmark_tools.frameworks.numpy import NumPy

    monkeypatch.setattr(NumPy, "convert", clock.taking(40, NumPy.convert))
    monkeypatch.setattr(NumPy, "to_host", clock.taking(40, NumPy.to_host))
    record = bench(operation(), clock.taking(2, softmax_in(framework)), framework=framework)
    assert record["lat_ms"]["p50"] == pytest.approx(2, rel=1e-2)


@both
def test_nests_strides_scalars_and_prepared_weights(bench, framework):
    def make_inputs(wl, dtype, device):
        return {"x": torch.randn(6, 16)[:, ::2]}, torch.randn(8, 5).T, 3

    def reference(named, weight, scale):
        return {"y": named["x"] @ weight.T * scale, "top": named["x"].max()}

    def kernel(named, packed, scale):
        return {"y": named["x"] @ packed * scale, "top": named["x"].max()}

    op = operation(reference, make_inputs, parameters=[1])
    record = bench(op, kernel, framework=framework, prepare=lambda weight: weight.T.copy())
    assert (record["status"], record["err"]) == ("passed", None)


@pytest.mark.parametrize("donates", [True, False])
def test_jax_owns_what_a_kernel_donates_and_so_updates_it_in_place(bench, donates):
    update = jax.jit(lambda x: x.at[1].set(0), donate_argnums=[0] if donates else [])
    in_place = []

    def kernel(x):
        address, result = x.unsafe_buffer_pointer(), update(x)
        in_place.append(result.unsafe_buffer_pointer() == address)
        return result

    op = operation(lambda x: x.index_fill(0, torch.tensor(1), 0), rows=256, cols=1024)
    record = bench(op, kernel, framework="jax")
    assert (record["status"], "weak_check" in codes(record)) == ("passed", False)
    # The first call shows whether it donates.
    assert set(in_place[1:]) == {donates}


def test_numpy_may_write_to_its_input_only_if_it_says_so(bench):
    def doubled(x):
        return np.multiply(x, 2, out=x)

    op = operation(lambda x: x * 2)
    assert_wrong(bench(op, doubled, framework="numpy"), "it changed input[0]")
    assert bench(op, doubled, framework="numpy", mutates_inputs=True)["status"] == "passed"


@pytest.mark.parametrize(
    ("framework", "dtype", "reference", "reason"),
    [
        ("numpy", "bfloat16", torch.neg, "NumPy has no bfloat16"),
        ("numpy", "float32", lambda x: x.bfloat16(), "NumPy has no bfloat16"),
        ("jax", "float64", torch.neg, "JAX has no float64 until"),
        ("jax", "float32", lambda x: x.argmax(-1), "JAX has no int64 until"),
    ],
)
def test_a_dtype_that_it_lacks_is_a_skip(bench, framework, dtype, reference, reason):
    record = bench(operation(reference), lambda x: -x, framework=framework, dtype=dtype)
    assert record["status"] == "skipped"
    assert reason in record["err"]["msg"]


def test_jax_has_bfloat16_and_may_be_given_64_bits(bench):
    negated = operation(torch.neg)
    assert bench(negated, jnp.negative, framework="jax", dtype="bfloat16")["status"] == "passed"
    with jax.enable_x64(True):
        assert bench(negated, jnp.negative, framework="jax", dtype="float64")["status"] == "passed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"framework": "numba"}, "Numba and ONNX Runtime take 'numpy'"),
        ({"framework": "numpy", "device": "cuda"}, "device='cuda' cannot hold NumPy's arrays"),
        ({"framework": "jax", "passes": ["full"]}, "needs torch's autograd"),
    ],
)
def test_a_wrong_argument_is_named(bench, options, message):
    with pytest.raises(ValueError, match=message):
        bench(operation(), abs, **options)


@on_linux
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.alone
def test_the_threads_that_share_the_work_are_counted(bench, count):
    from concurrent.futures import ThreadPoolExecutor

    data, meeting = bytes(2**20), threading.Barrier(count)

    def share(_):
        meeting.wait()
        # Each works for as long, however fast its core is just now.
        end = time.thread_time() + 0.015
        while time.thread_time() < end:
            hashlib.sha256(data)

    with ThreadPoolExecutor(count) as pool:
        record = bench(
            operation(torch.neg),
            lambda x: (list(pool.map(share, range(count))), -x)[1],
            framework="numpy",
        )
    most = len(os.sched_getaffinity(0))
    assert (record["threads_used"], record["baseline_threads_used"]) == (min(count, most), 1)


@on_linux
@pytest.mark.alone
def test_a_spinning_thread_is_waited_for(monkeypatch):
    monkeypatch.setattr(threads, "_LONGEST_SPIN_SECONDS", 60)
    spinner = threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha256", b"", b"", 2_000_000))
    spinner.start()
    while time.clock_gettime(time.pthread_getcpuclockid(spinner.ident)) < 0.01:
        time.sleep(0.001)
    threads.wait_until_idle()
    before = time.process_time()
    spinner.join()
    assert time.process_time() - before < 0.05
