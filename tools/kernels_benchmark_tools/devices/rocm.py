"""AMD cards, which torch drives through `torch.cuda`."""

import torch

from .base import Watch
from .cuda import Cuda

_INFINITY_CACHE_BYTES = 256 * 2**20


class Rocm(Cuda):
    backend = "rocm"

    @classmethod
    def count(cls) -> int:
        return torch.cuda.device_count() if torch.version.hip and torch.cuda.is_available() else 0

    def cache_bytes(self) -> int:
        # Torch reports only the L2, and many of these cards have a far larger cache behind it.
        return max(super().cache_bytes(), _INFINITY_CACHE_BYTES)

    def describe(self) -> dict[str, str]:
        architecture = self.properties.gcnArchName.partition(":")[0]
        return super().describe() | {
            "gpu": self.properties.name or architecture,
            "sm": architecture,
            "hip": torch.version.hip or "",
        }

    def watch_match(self, processes: int) -> Watch:
        return lambda: []
