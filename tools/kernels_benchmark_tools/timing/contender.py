"""The functions that take turns on the device, each under its own global flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum

from ..errors import BaselineFailed, describe
from ..frameworks.base import Flags, Framework
from ..operation import Kernel


class Role(Enum):
    IMPLEMENTATION = "implementation"
    BASELINE = "baseline"


@dataclass
class OwnFlags:
    """One function's flags. They outlive a workload, since it may set them on its first call."""

    framework: Framework
    values: Flags

    @contextmanager
    def active(self) -> Iterator[None]:
        self.framework.apply_flags(self.values)
        try:
            yield
        finally:
            self.values = self.framework.read_flags()


@dataclass
class Contender:
    role: Role
    kernel: Kernel
    flags: OwnFlags

    @property
    def framework(self) -> Framework:
        return self.flags.framework

    @contextmanager
    def turn(self) -> Iterator[Kernel]:
        """Gives the function to call. What a baseline raises becomes `BaselineFailed`."""
        try:
            with self.flags.active():
                yield self.framework.wait(self.kernel)
        except Exception as error:
            if self.role is Role.BASELINE:
                raise BaselineFailed(describe(error)) from error
            raise
