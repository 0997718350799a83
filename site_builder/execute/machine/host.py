"""This machine's identity, its cards, and the report that each run keeps."""

import contextlib
import json
import math
import os
import platform
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from site_builder.execute.machine.programs import ProgramOutput, ask
from site_builder.model.machine import Gpu, Machine
from site_builder.support.grouping import grouped
from site_builder.support.masking import home_masker

MACHINE_VARIABLES = re.compile(
    r"(?:CUDA|HIP|ROCR)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|CUDA_DEVICE_ORDER|CUDA_LAUNCH_BLOCKING"
    r"|ZE_AFFINITY_MASK|ZE_FLAT_DEVICE_HIERARCHY|ONEAPI_DEVICE_SELECTOR|HSA_OVERRIDE_GFX_VERSION"
    r"|(?:OMP|MKL|OPENBLAS|NUMEXPR|NUMBA|RAYON|BLIS)_NUM_THREADS|VECLIB_MAXIMUM_THREADS"
    r"|OMP_(?:PROC_BIND|PLACES|WAIT_POLICY|SCHEDULE|DYNAMIC|THREAD_LIMIT)|GOMP_CPU_AFFINITY"
    r"|GOMP_SPINCOUNT|KMP_(?:AFFINITY|BLOCKTIME)|MKL_DYNAMIC|ATEN_CPU_CAPABILITY"
    r"|PYTORCH_(?:CUDA_|HIP_)?ALLOC_CONF|PYTORCH_ENABLE_MPS_FALLBACK|NVIDIA_TF32_OVERRIDE"
    r"|TORCH_ALLOW_TF32_CUBLAS_OVERRIDE|TORCH(?:DYNAMO|_COMPILE)_DISABLE|TRITON_INTERPRET"
    r"|TORCH_CUDA_ARCH_LIST|CC|CXX|KERNELS_BENCHMARK_DEVICE"
)
# The vendor's report shows load and temperature, so it is taken again once it is this old.
_REPORT_SECONDS = 10
GROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
_GpusAndDriver = tuple[list[Gpu], str]


class Host:
    def __init__(self) -> None:
        self._command: tuple[str, ...] = ()
        """It prints the vendor's own report."""
        self._report, self._faults = "", list[str]()
        gpus, driver = self._find_cards()
        self._taken = time.monotonic()
        masker, steering = home_masker(), sorted(filter(MACHINE_VARIABLES.fullmatch, os.environ))
        has_affinity, quota = hasattr(os, "sched_getaffinity"), cpu_quota()
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        self.machine = Machine(
            platform=sys.platform,
            arch=platform.machine(),
            cpu=_cpu_name(),
            cores=cores,
            quota=quota if quota < cores else 0.0,
            gpus=tuple(gpus),
            driver=driver,
            python=platform.python_version(),
            variables={name: masker.mask(os.environ[name]) for name in steering},
        )

    def _find_cards(self) -> _GpusAndDriver:
        """By the first vendor's program that finds one. If none does, the first report is kept."""
        for command, identify in _VENDORS.items():
            report, fault = _take_report(command)
            gpus, driver = identify(report) if report.strip() else ([], "")
            if gpus or (report.strip() and not self._command):
                self._command, self._report = command, report
            if gpus:
                return gpus, driver
            self._faults.append(f"{command[0]} {fault or 'named no card'}")
        return [], ""

    def report(self) -> str:
        if self._command and time.monotonic() - self._taken > _REPORT_SECONDS:
            text, fault = _take_report(self._command)
            self._report, self._taken = text or f"{self._command[0]} {fault}.", time.monotonic()
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        quota = f", with a quota of {self.machine.quota:g}" if self.machine.quota else ""
        lines = [
            f"CPU     {self.machine.cpu}",
            f"Cores   {self.machine.cores}{quota}",
            f"Memory  {memory / 2**30:.1f} GiB",
            f"OS      {platform.system()} {platform.release()} ({self.machine.arch})",
        ]
        if not self.machine.gpus:
            first, *others = self._faults
            present = [fault for fault in others if not fault.endswith("was not found")]
            lines.append(f"GPU     None: {'; '.join([first, *present])}".rstrip(".") + ".")
        parts = (self._report.rstrip(), "\n".join(lines))
        return "\n\n".join(filter(None, parts)) + "\n"


def _cpu_name() -> str:
    if sys.platform == "darwin":
        return ask(["sysctl", "-n", "machdep.cpu.brand_string"]).text.strip() or platform.machine()
    fields = {}
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as file:
        fields = dict(re.findall(r"(?m)^(.+?)\s*: (.+)$", file.read(8192).split("\n\n")[0]))
    name = " ".join(fields.get("model name", "").split())
    if not name:
        listed = re.search(r"(?m)^Model name:\s*(.+)", ask(["lscpu"]).text)
        return listed[1] if listed else platform.machine()
    # A hypervisor may give one name, such as "AMD EPYC", to several generations.
    if not re.search(r"\d", name) and {"cpu family", "model"} <= fields.keys():
        return f"{name} (family {fields['cpu family']}, model {fields['model']})"
    return name


def cpu_quota() -> float:
    """In cores: the tightest of this process's group and its ancestors. Infinite if none is set."""
    quotas = [math.inf]
    for line in _words(MEMBERSHIP):
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        # Version 2 has one tree, and version 1 a tree for each set of controllers.
        quotas += [_quota_of(GROUPS / controllers / each) for each in (group, *group.parents)]
    return min(quotas)


def _quota_of(group: Path) -> float:
    old = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
    limit = _words(group / "cpu.max") or old
    if len(limit) != 2 or not all(word.isdigit() for word in limit):
        return math.inf
    return round(int(limit[0]) / int(limit[1]), 2)


def _words(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace").split()
    return []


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


def _take_report(command: tuple[str, ...]) -> ProgramOutput:
    """Reports are published, so the serial numbers of cards and displays are left out."""
    text, fault = ask(command)
    return ProgramOutput(re.sub(r"(?im)^[ \t]*[\w ]*serial(?: number)?:.*\n?", "", text), fault)
