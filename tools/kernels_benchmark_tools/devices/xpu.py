"""Intel cards. Events are slow and torch has no spin kernel for them, so calls are batched."""

import torch

from .card import Card


class Xpu(Card):
    backend = "xpu"
    torch_type = "xpu"
    profiler_device = "xpu"

    @classmethod
    def count(cls) -> int:
        return torch.xpu.device_count() if torch.xpu.is_available() else 0

    def cache_bytes(self) -> int:
        return int(getattr(self.properties, "last_level_cache_size", 0))

    def has_float64(self) -> bool:
        return bool(self.properties.has_fp64)
