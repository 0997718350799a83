"""Explains itself to the `combined_results` pages of kernels-benchmarks, which import it."""

raise ModuleNotFoundError(
    f"No module named {__name__!r}: that is the plotting code of kernels-benchmarks. "
    "site-builder compares the implementations of each operation itself, on the page "
    "_ops/<operation>.html, so this cell can be deleted.",
    name=__name__,
)
