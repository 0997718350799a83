# /// script
# requires-python = ">=3.10"
# dependencies = ["ninja", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Paged prefill in C++

A tiled kernel with a running softmax, in the manner of FlashAttention, that reads the paged cache
directly. `main.cpp` is the pybind entry point; `paged_prefill.cpp` knows nothing of torch.

- **Lanes are queries, not features.** A vector holds several queries of the four heads that share
  a key head. Keys and values enter as broadcast scalars, so they are never transposed, the softmax
  needs no reduction across lanes, and one small routine does both matrix products.
- **Pages are copied a block at a time.** One head's rows lie 4 KiB apart in the cache, and would
  evict each other from L1. A block is made contiguous once, and serves several tiles of queries.
- **Scores are in base 2** from the start, since `log2(e)` is folded into q. That suits both the
  exponential and the `lse` that the operation asks for.
- **The mask is a count** of visible keys in each lane. Keys beyond a tile's last query are skipped.

With one or two queries most lanes are idle: decoding wants a kernel of its own. On those workloads,
the speedup mostly measures the baseline's many calls from Python. The kernel takes float32 only.
"""

from kernels_benchmark_tools import KernelTypeEnum, load_native, run_benchmark

paged_prefill = load_native(
    "paged_prefill", ["csrc/main.cpp", "csrc/paged_prefill.cpp"], cflags=["-march=native"]
)


run_benchmark(
    kernel_type=KernelTypeEnum.GQA_PAGED_PREFILL,
    impl_name="cpp_tiled",
    impl_tags={"family": "native", "backend": "c++"},
    impl_func=paged_prefill.run,
    device="cpu",
)
