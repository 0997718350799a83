"""The functions that take turns on the device, each under its own global flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any

from ..errors import BaselineFailed, describe
from ..frameworks.base import Arguments, Flags, Framework, Inputs
from ..operation import Kernel
from .preparation import Preparation


class Role(Enum):
    IMPLEMENTATION = "implementation"
    BASELINE = "baseline"


@dataclass
class OwnFlags:
    """One function's flags. They outlive a workload, since it may set them on its first call."""

    framework: Framework
    values: Flags
    has_been_timed: bool = False
    """On an earlier workload, so the machine is no longer idle."""

    @contextmanager
    def active(self) -> Iterator[None]:
        self.framework.apply_flags(self.values)
        try:
            yield
        finally:
            self.values = self.framework.read_flags()


@contextmanager
def keeping_flags(framework: Framework) -> Iterator[None]:
    in_force = framework.read_flags()
    try:
        yield
    finally:
        framework.apply_flags(in_force)


@dataclass
class Contender:
    role: Role
    kernel: Kernel
    flags: OwnFlags
    preparation: Preparation | None = None

    @property
    def framework(self) -> Framework:
        return self.flags.framework

    @property
    def timed(self) -> Kernel:
        return self.framework.wait(self.kernel)

    def arguments(self, inputs: Inputs) -> Arguments:
        """Those of one timed call. Making them is part of a turn, but is not timed."""
        return self._prepared(inputs, inputs.args)

    def checked_call(self, inputs: Inputs) -> "partial[Any]":
        """Does what a timed call does, and gives all that is to be checked."""
        return partial(self.timed, *self.arguments(inputs))

    def _prepared(self, inputs: Inputs, args: Arguments) -> Arguments:
        args = self.framework.convert(args)
        if self.preparation is None:
            return args
        return self.preparation.applied(inputs.values, args, self.kernel)

    @contextmanager
    def turn(self) -> Iterator[Kernel]:
        """Gives the function to call. What a baseline raises becomes `BaselineFailed`."""
        try:
            with self.flags.active():
                yield self.timed
        except Exception as error:
            if self.role is Role.BASELINE:
                raise BaselineFailed(describe(error)) from error
            raise
