"""Runs benchmarks that were written for other tools under this harness's protocol.

The classes here, and the functions and globals that they name, are part of stored digests. Even a
new name for a local variable in them splits histories; `test_released_digests.py` holds them.
"""
