"""The parts of each kind's `spec` that a page can show."""

from typing import Annotated, Literal

import msgspec

from site_builder.formats.importers.foreign_file import Count, Name
from site_builder.model.job import Digest

Duration = Annotated[int, msgspec.Meta(ge=0, le=2**53 - 1)] | str


class KernelIndexLatency(msgspec.Struct, forbid_unknown_fields=True):
    median: Duration | None = None
    mean: Duration | None = None
    p05: Duration | None = None
    p95: Duration | None = None
    minimum: Duration | None = None
    maximum: Duration | None = None
    mad: Duration | None = None
    confidence95: tuple[Duration, Duration] | None = None


class KernelIndexTiming(msgspec.Struct, rename="camel"):
    primary_statistic: Name
    latency_ns: KernelIndexLatency
    samples: Count | None = None


class KernelIndexMeasurement(msgspec.Struct):
    metric: str
    unit: str
    statistic: str
    value: float


class KernelIndexCorrectness(msgspec.Struct, rename="camel"):
    maximum_absolute_error: float | None = None
    maximum_relative_error: float | None = None


class KernelIndexNative(msgspec.Struct, rename="camel"):
    source: str = ""
    external_id: str = ""


class KernelIndexRun(msgspec.Struct, rename="camel"):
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
    timing: KernelIndexTiming | None = None
    correctness: KernelIndexCorrectness | None = None
    measurements: list[KernelIndexMeasurement] = []
    source_native: KernelIndexNative = msgspec.field(default_factory=KernelIndexNative)


class KernelIndexSoftware(msgspec.Struct):
    name: str = ""
    version: str = ""
    repository: str = ""


class KernelIndexMethod(msgspec.Struct):
    timer: str


class KernelIndexComparability(msgspec.Struct, frozen=True):
    notes: str = ""


class KernelIndexProtocol(msgspec.Struct):
    harness: KernelIndexSoftware
    measurement: KernelIndexMethod
    comparability: KernelIndexComparability = KernelIndexComparability()


class KernelIndexHardware(msgspec.Struct, rename="camel"):
    vendor: str
    product: Name
    architecture: str
    form_factor: str = ""


class KernelIndexStack(msgspec.Struct, rename="camel"):
    operating_system: str = ""
    driver: str = ""
    cuda_toolkit: str = ""
    framework: KernelIndexSoftware = msgspec.field(default_factory=KernelIndexSoftware)


class KernelIndexEnvironment(msgspec.Struct):
    hardware: KernelIndexHardware
    software: KernelIndexStack


class KernelIndexTensor(msgspec.Struct):
    dtype: str


class KernelIndexWorkload(msgspec.Struct, rename="camel"):
    operation_spec_digest: Digest
    axes: dict[str, int] = {}
    tensors: dict[str, KernelIndexTensor] = {}


class KernelIndexReference(msgspec.Struct, rename="camel"):
    spec_digest: Digest


class KernelIndexLicensing(msgspec.Struct):
    declared: str = ""
    concluded: str = ""


class KernelIndexImplementation(msgspec.Struct, rename="camel"):
    operation: KernelIndexReference
    project_revision: KernelIndexSoftware
    licensing: KernelIndexLicensing
