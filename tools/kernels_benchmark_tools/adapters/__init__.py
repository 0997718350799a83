"""Runs benchmarks that were written for other tools under this harness's protocol."""
