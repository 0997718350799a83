"""The vendors' programs that describe a GPU. The first that finds a card is used."""

import platform
import re
from collections.abc import Callable
from typing import NamedTuple

from site_builder.machine.programs import ask
from site_builder.model.machine import Gpu

Identity = tuple[list[Gpu], str]


class Cards(NamedTuple):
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


def _nvidia(report: str) -> Identity:
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    rows = re.findall(r"(?m)^([^|\n]+), ([^,\n]+), ([\d.]+)\s*$", ask(query).text)
    if rows:
        return [Gpu("cuda", name, memory) for name, memory, _ in rows], rows[0][2]
    # The table cuts long names short, so it is only the second choice.
    names = re.findall(r"(?m)^\|\s+\d+\s+(\S.*?)\s+(?:On|Off)\s+\|", report)
    driver = re.findall(r"Driver Version:\s*([\d.]+)", report)
    return [Gpu("cuda", name) for name in names or ["NVIDIA GPU"]], "".join(driver[:1])


def _amd(report: str) -> Identity:
    driver = _field("(?:DRIVER_)?VERSION", report.partition("DRIVER:")[2])
    return [Gpu("rocm", name) for name in _field("MARKET_NAME", report)], "".join(driver[:1])


def _rocm(_: str) -> Identity:
    text = ask(["rocm-smi", "--showproductname", "--showdriverversion"]).text
    names = _field("Card Series", text) or _field("Card Model", text)
    return [Gpu("rocm", name) for name in names], "".join(_field("Driver version", text)[:1])


def _intel(report: str) -> Identity:
    names = _field("Device Name", report)
    detail = ask(["xpu-smi", "discovery", "-d", "0"]).text if names else ""
    return [Gpu("xpu", name) for name in names], "".join(_field("Driver Version", detail)[:1])


def _apple(report: str) -> Identity:
    names, cores = _field("Chipset Model", report), _field("Total Number of Cores", report)
    size = f" ({cores[0]} GPU cores)" if cores else ""
    return [Gpu("mps", name + size) for name in names], platform.mac_ver()[0]


_VENDORS: dict[tuple[str, ...], Callable[[str], Identity]] = {
    ("nvidia-smi",): _nvidia,
    ("amd-smi", "static", "--asic", "--driver", "--vram"): _amd,
    ("rocm-smi",): _rocm,
    ("xpu-smi", "discovery"): _intel,
    ("system_profiler", "SPDisplaysDataType"): _apple,
}


def find_cards() -> Cards:
    faults, said = [], Cards()
    for command, identify in _VENDORS.items():
        report, fault = ask(command)
        gpus, driver = identify(report) if report.strip() else ([], "")
        if gpus:
            return Cards(tuple(gpus), driver, command, report)
        if report.strip() and not said.report:
            said = Cards(command=command, report=report)
        faults.append(f"{command[0]} {fault or 'named no card'}")
    return said._replace(faults=tuple(faults))
