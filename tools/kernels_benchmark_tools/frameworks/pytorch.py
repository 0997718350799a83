"""Torch as a `Framework`. Baselines and references always run in it."""

from .base import Framework

TORCH = Framework()
