"""What must hold for a run to stay current, beyond its job and its machine."""

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property

from site_builder.execute.machine.compilers import compiler_version
from site_builder.execute.pythons import SystemPython, other_python_version, system_python
from site_builder.support.digests import digest_value


class Conditions:
    """Each is looked up once, so make one for each build."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    @cached_property
    def system(self) -> SystemPython | None:
        return system_python()

    def observe(self, names: Sequence[str]) -> dict[str, str]:
        for name in names:
            if name not in self._known:
                self._known[name] = self._look_up(*name.partition(":")[::2])
        return {name: self._known[name] for name in names}

    def _look_up(self, kind: str, subject: str) -> str:
        if kind == "env":
            return _hashed(subject) if subject in os.environ else "unset"
        if kind == "compiler":
            return compiler_version(subject)
        if kind == "python":
            return other_python_version(subject)
        if kind == "system" and self.system:
            return digest_value([self.system.version, self.system.packages])
        return ""


def _hashed(name: str) -> str:
    """The digest is published, so it is made slow to guess from."""
    value = os.fsencode(os.environ[name])
    return hashlib.pbkdf2_hmac("sha256", value, name.encode(), 20_000).hex()[:16]
