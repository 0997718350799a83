"""Builds and loads C++ and CUDA sources that lie beside a cell."""

from .loader import NativeBuildError, load_native

__all__ = ["NativeBuildError", "load_native"]
