"""This machine's identity, and the report that each run keeps."""

import contextlib
import math
import os
import platform
import re
import sys
import time
from pathlib import Path

from site_builder.execute.machine.gpus import detect_gpus, take_report
from site_builder.execute.machine.programs import ask
from site_builder.model.machine import Machine
from site_builder.support.masking import Masker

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


def home_masker() -> Masker:
    return Masker(paths={str(Path.home()): "~"})


class Host:
    def __init__(self) -> None:
        self._cards = detect_gpus()
        self._taken = time.monotonic()
        masker, steering = home_masker(), sorted(filter(MACHINE_VARIABLES.fullmatch, os.environ))
        cores, quota = _usable_cores(), cpu_quota()
        self.machine = Machine(
            platform=sys.platform,
            arch=platform.machine(),
            cpu=_cpu_name(),
            cores=cores,
            quota=quota if quota < cores else 0.0,
            gpus=self._cards.gpus,
            driver=self._cards.driver,
            python=platform.python_version(),
            variables={name: masker.mask(os.environ[name]) for name in steering},
        )

    def report(self) -> str:
        if self._cards.command and time.monotonic() - self._taken > _REPORT_SECONDS:
            text, fault = take_report(self._cards.command)
            self._cards = self._cards._replace(report=text or f"{self._cards.command[0]} {fault}.")
            self._taken = time.monotonic()
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        quota = f", with a quota of {self.machine.quota:g}" if self.machine.quota else ""
        lines = [
            f"CPU     {self.machine.cpu}",
            f"Cores   {self.machine.cores}{quota}",
            f"Memory  {memory / 2**30:.1f} GiB",
            f"OS      {platform.system()} {platform.release()} ({self.machine.arch})",
        ]
        if self._cards.faults:
            first, *others = self._cards.faults
            present = [fault for fault in others if not fault.endswith("was not found")]
            lines.append(f"GPU     None: {'; '.join([first, *present])}".rstrip(".") + ".")
        parts = (self._cards.report.rstrip(), "\n".join(lines))
        return "\n\n".join(filter(None, parts)) + "\n"


def _cpu_name() -> str:
    if sys.platform == "darwin":
        return ask(["sysctl", "-n", "machdep.cpu.brand_string"]).text.strip() or platform.machine()
    fields = _first_processor()
    name = " ".join(fields.get("model name", "").split())
    if not name:
        listed = re.search(r"(?m)^Model name:\s*(.+)", ask(["lscpu"]).text)
        return listed[1] if listed else platform.machine()
    # A hypervisor may give one name, such as "AMD EPYC", to several generations.
    if not re.search(r"\d", name) and {"cpu family", "model"} <= fields.keys():
        return f"{name} (family {fields['cpu family']}, model {fields['model']})"
    return name


def _first_processor() -> dict[str, str]:
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as file:
            section = file.read(8192).split("\n\n")[0]
    except OSError:
        return {}
    return dict(re.findall(r"(?m)^(.+?)\s*: (.+)$", section))


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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
