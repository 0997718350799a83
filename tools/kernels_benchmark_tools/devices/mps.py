"""Apple GPUs. Their events can hang or run backwards, so the timer is the wall clock."""

import threading

import torch

from .base import Device, LeadIn, Peak
from .host import cpu_name


class Mps(Device):
    backend = "mps"
    torch_type = "mps"

    @classmethod
    def count(cls) -> int:
        return int(torch.backends.mps.is_available())

    def synchronize(self) -> None:
        torch.mps.synchronize()

    def release(self) -> None:
        torch.mps.empty_cache()

    def has_float64(self) -> bool:
        return False

    def describe(self) -> dict[str, str]:
        # The GPU is part of the chip, and carries its name.
        return super().describe() | {"gpu": cpu_name()}

    def peak(self, lead_in: LeadIn) -> Peak:
        """A lower bound, by polling: this allocator keeps no peak."""
        call = lead_in()
        self.synchronize()
        readings, done = [torch.mps.current_allocated_memory()], threading.Event()

        def poll() -> None:
            while not done.wait(1e-4):
                readings.append(torch.mps.current_allocated_memory())

        poller = threading.Thread(target=poll)
        poller.start()
        try:
            result = call()
            readings.append(torch.mps.current_allocated_memory())
            del result
            self.synchronize()
        finally:
            done.set()
            poller.join()
        return Peak(max(readings) - readings[0])
