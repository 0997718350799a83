"""The parts of each kind's `spec` that a page can show."""

from typing import Annotated, Literal

import msgspec

from site_builder.formats.importers.documents import Count, Name
from site_builder.model.job import Digest

Duration = Annotated[int, msgspec.Meta(ge=0, le=2**53 - 1)] | str


class Latency(msgspec.Struct, forbid_unknown_fields=True):
    median: Duration | None = None
    mean: Duration | None = None
    p05: Duration | None = None
    p95: Duration | None = None
    minimum: Duration | None = None
    maximum: Duration | None = None
    mad: Duration | None = None
    confidence95: tuple[Duration, Duration] | None = None


class Timing(msgspec.Struct, rename="camel"):
    primary_statistic: Name
    latency_ns: Latency
    samples: Count | None = None


class Measurement(msgspec.Struct):
    metric: str
    unit: str
    statistic: str
    value: float


class Correctness(msgspec.Struct, rename="camel"):
    maximum_absolute_error: float | None = None
    maximum_relative_error: float | None = None


class Native(msgspec.Struct, rename="camel"):
    source: str = ""
    external_id: str = ""


class Run(msgspec.Struct, rename="camel"):
    implementation_digest: Digest
    workload_digest: Digest
    protocol_digest: Digest
    environment_digest: Digest
    status: Literal[
        "passed",
        "incorrect_shape",
        "incorrect_dtype",
        "incorrect_numerical",
        "compile_error",
        "runtime_error",
        "timeout",
        "resource_exceeded",
        "invalid_reference",
        "policy_violation",
        "suspected_reward_hack",
        "incomplete_evidence",
        "revoked",
    ]
    observed_at: str
    timing: Timing | None = None
    correctness: Correctness | None = None
    measurements: list[Measurement] = []
    source_native: Native = msgspec.field(default_factory=Native)


class Software(msgspec.Struct):
    name: str = ""
    version: str = ""
    repository: str = ""


class Method(msgspec.Struct):
    timer: str


class Comparability(msgspec.Struct):
    notes: str = ""


class Protocol(msgspec.Struct):
    harness: Software
    measurement: Method
    comparability: Comparability = msgspec.field(default_factory=Comparability)


class Hardware(msgspec.Struct, rename="camel"):
    vendor: str
    product: Name
    architecture: str
    form_factor: str = ""


class Stack(msgspec.Struct, rename="camel"):
    operating_system: str = ""
    driver: str = ""
    cuda_toolkit: str = ""
    framework: Software = msgspec.field(default_factory=Software)


class Environment(msgspec.Struct):
    hardware: Hardware
    software: Stack


class Tensor(msgspec.Struct):
    dtype: str


class Workload(msgspec.Struct, rename="camel"):
    operation_spec_digest: Digest
    axes: dict[str, int] = {}
    tensors: dict[str, Tensor] = {}


class Reference(msgspec.Struct, rename="camel"):
    spec_digest: Digest


class Licensing(msgspec.Struct):
    declared: str = ""
    concluded: str = ""


class Implementation(msgspec.Struct, rename="camel"):
    operation: Reference
    project_revision: Software
    licensing: Licensing
