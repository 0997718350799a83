"""KernelIndex manifests, which refer to each other by digest."""

from site_builder.formats.kernelindex.catalogue import Catalogue, recognises
from site_builder.formats.kernelindex.reader import read
from site_builder.formats.kernelindex.writer import write

NAME = "KernelIndex manifests"

__all__ = ["NAME", "Catalogue", "read", "recognises", "write"]
