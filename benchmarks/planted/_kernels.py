"""Kernels that are each slow for one reason, and two copies of a good one."""

import time

import torch

from kernels_benchmark_tools import Operation, load_native


def reference(x):
    return (0.5 * x * x + x) * x + 1


cubic = Operation(
    name="cubic",
    workloads=[{"name": f"rows{n}", "rows": n, "cols": 1024} for n in (32, 256, 2048)],
    make_inputs=lambda wl, dtype, device: (torch.randn(wl["rows"], wl["cols"], dtype=dtype),),
    reference=reference,
)


def native(name):
    function = getattr(load_native("cubic", "cubic.cpp", cflags="-march=native"), name)

    def kernel(x):
        x = x.contiguous()
        y = torch.empty_like(x)
        function(x.data_ptr(), y.data_ptr(), *x.shape)
        return y

    return kernel


def temporary():
    good = native("good")
    return lambda x: good(x.clone())


def overhead():
    good = native("good")

    def kernel(x):
        end = time.perf_counter() + 300e-6
        while time.perf_counter() < end:
            pass
        return good(x)

    return kernel


def broken(x):
    inner = 0.5 * x * x + x
    torch._dynamo.graph_break()
    return inner * x + 1


KERNELS = {
    "good": lambda: native("good"),
    "twin": lambda: native("good"),
    "scalar": lambda: native("scalar"),
    "serial": lambda: native("serial"),
    "temporary": temporary,
    "overhead": overhead,
    "compiled": lambda **options: torch.compile(reference, **options),
    "broken": lambda **options: torch.compile(broken, **options),
}
