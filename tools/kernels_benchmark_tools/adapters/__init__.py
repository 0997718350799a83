"""Runs benchmarks that were written for other tools under this harness's protocol.

The classes here, and the functions that they name, are part of stored digests. Variables, functions
and classes may be renamed; attributes and methods may not. `test_released_digests.py` checks that.
"""
