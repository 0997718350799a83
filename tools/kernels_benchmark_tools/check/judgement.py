"""What became of one call's answer."""

from dataclasses import dataclass, field
from typing import Protocol

from ..frameworks.base import Inputs
from .evidence import Evidence
from .expected import Finding
from .outputs import Outputs
from .power import Power


@dataclass
class Judgement:
    mismatch: str | None = None
    hint: str = ""
    nearest: Finding | None = None
    """Of the tensor that failed, or else came nearest to its limit."""
    evidence: Evidence | None = None
    powers: list[Power] = field(default_factory=list)


class Judge(Protocol):
    def judge(
        self, inputs: Inputs, structure: object, got: Outputs, *, with_power: bool
    ) -> Judgement:
        """`structure` is the nest that the call returned, and `got` has its parts by name."""
