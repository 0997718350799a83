"""The machine on which a run took place."""

import msgspec

from site_builder.digests import digest_value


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
    gpus: tuple[Gpu, ...] = ()
    driver: str = ""
    python: str = ""
    variables: dict[str, str] = {}
    """Those that steer devices and threads."""

    @property
    def hardware(self) -> str:
        """A digest that survives changes of software. A page has a section for each."""
        return digest_value([self.platform, self.arch, self.cpu, self.cores, self.gpus])

    @property
    def label(self) -> str:
        cores = f"{self.cores} core{'s' if self.cores > 1 else ''}" if self.cores else ""
        cards = " + ".join(dict.fromkeys(gpu.name for gpu in self.gpus))
        return ", ".join(filter(None, (cards, self.cpu, cores))) or "Unknown machine"

    @property
    def devices(self) -> frozenset[str]:
        return frozenset({"cpu", *(gpu.backend for gpu in self.gpus)})
