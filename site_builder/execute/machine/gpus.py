"""The vendors' programs that describe a GPU. The first that finds a card is used."""

import json
import os
import platform
import re
import sys
from collections.abc import Callable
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


def _nvidia(_: str) -> _GpusAndDriver:
    """From NVML. It is asked in another process, which can be given up if the driver is stuck."""
    # On another machine this process's libraries are not where a new Python would look.
    folders = [os.environ.get("PYTHONPATH"), *sys.path]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    variables["PYTHONSAFEPATH"] = "1"
    answer = ask([sys.executable, "-m", "kernels_benchmark_tools.nvml"], env=variables)
    driver, cards = json.loads(answer.text.splitlines()[-1]) if answer.text else ("", [])
    return [Gpu("cuda", *card) for card in cards] or [Gpu("cuda", "NVIDIA GPU")], driver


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
