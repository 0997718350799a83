"""How fast a card's clock is running, as a share of its full speed."""

from ..nvml import Monitor


class Clocks:
    """The full speed is the highest seen unthrottled, since a card's clocks may be locked lower."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._full_mhz = self._best_spin_mhz = 0.0

    def share(self, spin_mhz: float = 0.0) -> float:
        """NVML's reading is up to 0.1 s old. A timer's spin, if there was one, is current."""
        if not (mhz := self._monitor.mhz()):
            return 1.0
        if not self._monitor.is_throttled():
            self._full_mhz = max(self._full_mhz, mhz)
        self._best_spin_mhz = max(self._best_spin_mhz, spin_mhz)
        full = self._full_mhz or self._monitor.most_mhz() or mhz
        return min(mhz / full, spin_mhz / self._best_spin_mhz if spin_mhz else 1.0, 1.0)
