"""One build, fully described, and the key that it is cached under."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from . import toolchain
from .sources import DEVICE_SUFFIX, file_digest, relative, with_headers


@dataclass(frozen=True)
class Recipe:
    name: str
    root: Path
    sources: tuple[Path, ...]
    include_dirs: tuple[Path, ...]
    compilers: dict[str, str]
    cflags: tuple[str, ...]
    cuda_cflags: tuple[str, ...]
    ldflags: tuple[str, ...]

    @property
    def flags(self) -> list[str]:
        return [*self.cflags, *self.cuda_cflags, *self.ldflags]

    def files(self) -> list[Path]:
        return with_headers(self.sources, self.include_dirs)

    def key(self) -> str:
        """Holds no absolute path or file time, so a copy of the sources has the same key."""
        device_code = any(path.suffix == DEVICE_SUFFIX for path in self.sources)
        parts = [
            self.name,
            [relative(path, self.root) for path in (*self.sources, *self.include_dirs)],
            {relative(path, self.root): file_digest(path) for path in self.files()},
            [self.cflags, self.cuda_cflags, self.ldflags],
            toolchain.fingerprint(list(self.compilers), self.flags, device_code=device_code),
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
