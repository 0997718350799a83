"""KernelIndex manifests, which refer to each other by digest."""

from site_builder.formats.importers.kernelindex.catalogue import ManifestCatalogue, recognises
from site_builder.formats.importers.kernelindex.reader import read

NAME = "KernelIndex manifests"

__all__ = ["NAME", "ManifestCatalogue", "read", "recognises"]
