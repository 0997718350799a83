"""Decides whether an implementation computes its operation."""
