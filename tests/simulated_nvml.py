"""Stands in for the functions of `pynvml`, on a machine that has no NVIDIA driver.

Each call is first bound to the signature of the real function, and fails with the real errors.
"""

import inspect
import shutil
from dataclasses import dataclass, field
from types import SimpleNamespace

import pynvml


@dataclass
class Card:
    name: str
    uuid: str = ""
    mib: int | None = 81559
    slices: list[str] = field(default_factory=list)
    """Their profiles, such as `1g.10gb`."""
    processes: int = 1
    allowed: bool = True
    """False for one that a control group keeps from this process."""
    parent: "Card | None" = None

    def slice(self, place):
        return Card(f"{self.name} MIG {self.slices[place]}", f"{self.uuid}/{place}", parent=self)


def install(cards, driver="580.65", clock=lambda: (1980, 0), setattr=setattr):
    """`clock` gives the SM clock and the reasons for it."""

    def given(value, code=pynvml.NVML_ERROR_NOT_SUPPORTED):
        if value is None or value is False:
            raise pynvml.NVMLError(code)
        return value

    def by_uuid(uuid):
        known = {f"GPU-{card.uuid}": card for card in cards}
        slices = (card.slice(n) for card in cards for n in range(len(card.slices)))
        known |= {f"MIG-{each.uuid}": each for each in slices}
        return given(known.get(uuid), pynvml.NVML_ERROR_NOT_FOUND)

    def of_whole(card, value):
        return given(not card.parent and value)

    for name, fake in {
        "Init": lambda: given(bool(cards), pynvml.NVML_ERROR_LIBRARY_NOT_FOUND),
        "SystemGetDriverVersion": lambda: driver,
        "DeviceGetCount": lambda: len(cards),
        "DeviceGetHandleByIndex": lambda n: given(cards[n].allowed and cards[n]),
        "DeviceGetHandleByUUID": by_uuid,
        "DeviceGetName": lambda card: card.name,
        "DeviceGetMemoryInfo": lambda card: SimpleNamespace(total=given(card.mib) * 2**20),
        "DeviceGetMaxMigDeviceCount": lambda card: 7 if card.slices else given(None),
        "DeviceGetMigDeviceHandleByIndex": lambda c, n: given(n < len(c.slices) and c.slice(n)),
        "DeviceGetDeviceHandleFromMigDeviceHandle": lambda card: given(card.parent),
        "DeviceGetComputeRunningProcesses": lambda card: [object()] * card.processes,
        "DeviceGetClockInfo": lambda c, kind: of_whole(c, {pynvml.NVML_CLOCK_SM: clock()[0]}[kind]),
        "DeviceGetMaxClockInfo": lambda card, kind: of_whole(card, 1980),
        "DeviceGetCurrentClocksEventReasons": lambda card: of_whole(card, clock()[1]),
    }.items():
        setattr(pynvml, f"nvml{name}", _bound(getattr(pynvml, f"nvml{name}"), fake))


def _bound(real, fake):
    signature = inspect.signature(real)

    def call(*args):
        signature.bind(*args)
        return fake(*args)

    return call


_CUSTOMISATION = """
import sys

if "kernels_benchmark_tools.nvml" in sys.orig_argv:
    from simulated_nvml import Card, install

    install({cards!r}, {driver!r})
"""


def write_driver(folder, cards, driver):
    """For a builder with `folder` on its PYTHONPATH, which asks NVML in a process of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(__file__, folder)
    code = _CUSTOMISATION.format(cards=list(cards), driver=driver)
    (folder / "sitecustomize.py").write_text(code)
    # Python would not notice a second version of the same length, written in the same second.
    (folder / "__pycache__").touch()
    return str(folder)
