"""The machine on which a run took place."""

import re

import msgspec

from site_builder.support.digests import digest_value

DEVICE_VARIABLE = "KERNELS_BENCHMARK_DEVICE"
_VISIBILITY = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "rocm": ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
}
ONE_GPU = "(one, chosen by Ray)"
_NAMES_A_CARD = re.compile(rf"\s*(\d|GPU-|MIG-|{re.escape(ONE_GPU)})")
"""A list that begins with anything else, such as -1 or Slurm's NoDevFiles, hides them all."""


class Gpu(msgspec.Struct, frozen=True):
    backend: str
    """`cuda`, `rocm`, `xpu` or `mps`."""
    name: str
    memory: str = ""


class Machine(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Two machines are equal when a result from one is current on the other."""

    platform: str = ""
    arch: str = ""
    cpu: str = ""
    cores: int = 0
    quota: float = 0.0
    """How many cores' time a container may use, where that is less than it sees."""
    gpus: tuple[Gpu, ...] = ()
    driver: str = ""
    python: str = ""
    variables: dict[str, str] = {}
    """Those that steer devices and threads."""

    @property
    def hardware(self) -> str:
        """A digest that survives changes of software. A page has a section for each."""
        quota = [self.quota] if self.quota else []
        return digest_value([self.platform, self.arch, self.cpu, self.cores, self.gpus, *quota])

    @property
    def label(self) -> str:
        cores = f"{self.cores} core{'s' if self.cores > 1 else ''}" if self.cores else ""
        if self.quota:
            cores += f" (quota {self.quota:g})"
        cards = " + ".join(dict.fromkeys(gpu.name for gpu in self.gpus))
        return ", ".join(filter(None, (cards, self.cpu, cores))) or "Unknown machine"

    @property
    def without_cards(self) -> "Machine":
        return msgspec.structs.replace(self, gpus=(), driver="")

    @property
    def devices(self) -> frozenset[str]:
        """The back ends that a cell can see."""
        hidden = {
            backend
            for backend, names in _VISIBILITY.items()
            if not all(_NAMES_A_CARD.match(self.variables.get(name, "0")) for name in names)
        }
        return frozenset({"cpu", *(gpu.backend for gpu in self.gpus)} - hidden)
