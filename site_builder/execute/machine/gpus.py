"""The vendors' programs that describe a GPU. The first that finds a card is used."""

import platform
import re
from collections.abc import Callable
from itertools import chain, repeat
from typing import NamedTuple

from site_builder.execute.machine.programs import ProgramOutput, ask
from site_builder.model.machine import Gpu
from site_builder.support.grouping import grouped

_GpusAndDriver = tuple[list[Gpu], str]


class GpuDetection(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    driver: str = ""
    command: tuple[str, ...] = ()
    """It prints the vendor's own report."""
    report: str = ""
    faults: tuple[str, ...] = ()


def _field(name: str, text: str) -> list[str]:
    """The values of `name: value` lines, in or out of a drawn table."""
    found = re.findall(rf"(?im)\b{name}\s*:[ \t]*([^|\n]*[^|\s])", text)
    return [value for value in found if value != "N/A"]


def _first(text: str, *names: str) -> str:
    """The first value of the first of these fields that has one."""
    return next((value for name in names for value in _field(name, text)), "")


def _nvidia(report: str) -> _GpusAndDriver:
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    rows = re.findall(r"(?m)^([^|\n]+), ([^,\n]+), ([^,\n]+)$", ask(query).text)
    # A value that cannot be read is a note in brackets: `[N/A]`, `[Insufficient Permissions]`.
    gpus = [Gpu("cuda", name, memory if memory[0].isdigit() else "") for name, memory, _ in rows]
    # The table cuts long names short, so it is only the second choice.
    names = re.findall(r"(?m)^\|\s+\d+\s+(\S.*?)\s+(?:On|Off)\s+\|", report)
    drivers = [driver.strip() for *_, driver in rows if driver[0].isdigit()]
    # From driver 610, the table calls it the KMD.
    drivers += re.findall(r"(?:Driver|KMD) Version:\s*([\d.]+)", report)
    if not gpus:
        gpus = [Gpu("cuda", name) for name in names or ["NVIDIA GPU"]]
    return _with_mig_slices(gpus), drivers[0] if drivers else ""


def _with_mig_slices(cards: list[Gpu]) -> list[Gpu]:
    """A card that is cut up is there only as its slices, of which a query says nothing."""
    listed = re.split(r"(?m)^GPU \d+:", ask(["nvidia-smi", "-L"]).text)[1:]
    gpus = []
    for card, lines in zip(cards, chain(listed, repeat("")), strict=False):
        profiles = re.findall(r"(?m)^\s+MIG (\S+)", lines)
        gpus += [Gpu("cuda", f"{card.name} MIG {profile}") for profile in profiles] or [card]
    return gpus


def _amd_cards(sections: list[str], name: str, chip: str, device_id: str) -> list[Gpu]:
    """Many unlike cards have no name, or a generic one. Their chips tell them apart."""
    gpus = []
    for section in sections:
        called = _first(section, name)
        detail = _first(section, chip, device_id)
        if detail and called in ("", "AMD Radeon Graphics"):
            called = f"{called or 'AMD GPU'} ({detail})"
        if called:
            gpus.append(Gpu("rocm", called, _first(section.partition("VRAM:")[2], "SIZE")))
    return gpus


def _amd(report: str) -> _GpusAndDriver:
    sections = re.split(r"(?m)^GPU: \d+", report)
    gpus = _amd_cards(sections, "MARKET_NAME", "TARGET_GRAPHICS_VERSION", "DEVICE_ID")
    return gpus, _first(report.partition("DRIVER:")[2], "(?:DRIVER_)?VERSION")


def _rocm(_: str) -> _GpusAndDriver:
    text = ask(["rocm-smi", "--showproductname", "--showdriverversion"]).text
    lines = grouped(re.findall(r"(?m)^GPU\[(\d+)\](.*\n?)", text))
    sections = ["".join(own) for own in lines.values()]
    gpus = _amd_cards(sections, "Card Series", "GFX Version", "Card Model")
    return gpus, _first(text, "Driver version")


def _intel(report: str) -> _GpusAndDriver:
    names = _field("Device Name", report)
    detail = ask(["xpu-smi", "discovery", "-d", "0"]).text if names else ""
    return [Gpu("xpu", name) for name in names], _first(detail, "Driver Version")


def _apple(report: str) -> _GpusAndDriver:
    # Torch has no builds for the Macs that have other makers' cards.
    names = [name for name in _field("Chipset Model", report) if name.startswith("Apple")]
    cores = _first(report, "Total Number of Cores")
    size = f" ({cores} GPU cores)" if cores else ""
    return [Gpu("mps", name + size) for name in names], platform.mac_ver()[0]


_VENDORS: dict[tuple[str, ...], Callable[[str], _GpusAndDriver]] = {
    ("nvidia-smi",): _nvidia,
    ("amd-smi", "static", "--asic", "--driver", "--vram"): _amd,
    ("rocm-smi",): _rocm,
    ("xpu-smi", "discovery"): _intel,
    ("system_profiler", "SPDisplaysDataType"): _apple,
}


def take_report(command: tuple[str, ...]) -> ProgramOutput:
    """Reports are published, so the serial numbers of cards and displays are left out."""
    text, fault = ask(command)
    return ProgramOutput(re.sub(r"(?im)^[ \t]*[\w ]*serial(?: number)?:.*\n?", "", text), fault)


def detect_gpus() -> GpuDetection:
    faults = []
    without_card = GpuDetection()
    for command, identify in _VENDORS.items():
        report, fault = take_report(command)
        if report.strip():
            gpus, driver = identify(report)
            if gpus:
                return GpuDetection(tuple(gpus), driver, command, report)
            if not without_card.report:
                without_card = GpuDetection(command=command, report=report)
        faults.append(f"{command[0]} {fault or 'named no card'}")
    return without_card._replace(faults=tuple(faults))
