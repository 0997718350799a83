"""Measuring git revisions against each other, for `diff` and `bisect`."""
