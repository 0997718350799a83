"""What must hold for a run to stay current, beyond its job and its machine."""

import hashlib
import os
import sys
from collections.abc import Sequence
from functools import cached_property

from site_builder.execute.machine.compilers import compiler_version
from site_builder.execute.pythons import (
    SystemPython,
    other_python_version,
    python_request,
    system_python,
)
from site_builder.model.job import Job
from site_builder.support.digests import digest_value


def condition_names(job: Job, compilers: Sequence[str]) -> list[str]:
    """The conditions of a run of this job, in which those compilers were used."""
    names = [f"env:{name}" for name in job.settings.env]
    names += [f"compiler:{command}" for command in compilers]
    if job.options.system_env:
        names.append("system")
    elif python_request(job.requires_python) != sys.executable:
        names.append(f"python:{job.requires_python}")
    return names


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
                kind, _, subject = name.partition(":")
                self._known[name] = self._look_up(kind, subject)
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
