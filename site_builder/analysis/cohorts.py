"""Which results may be compared."""

import msgspec

from site_builder.model.record import Pass, Record, Statistic, with_pass
from site_builder.model.run import Run
from site_builder.support.digests import short_digest


class CohortKey(
    msgspec.Struct, frozen=True, kw_only=True, order=True, cache_hash=True, omit_defaults=True
):
    """All that must be equal, besides the workload, for two results to be compared.

    The fields' encoded names are hashed into published anchors, so they never change.
    """

    op: str
    source: str
    """The format that it was imported from; empty for a run of our own."""
    hardware: str
    """`Machine.hardware`."""
    backend: str
    gpu: str
    dtype: str
    threads: int
    """0 when not recorded."""
    definition: str
    protocol: str
    group: str = msgspec.field(name="cohort")
    """The name that an importer gave to results which may be compared."""
    statistic: Statistic
    """What the times are. Label them with it: a mean is never a p50."""
    pass_: Pass = msgspec.field(default="forward", name="pass")
    timer: str = ""
    """The one asked for on a card. Empty elsewhere, and for the events of earlier releases."""

    @property
    def title(self) -> str:
        return with_pass(self.op, self.pass_)

    @property
    def id(self) -> str:
        return short_digest(self, 10)

    @property
    def untimed(self) -> "CohortKey":
        """For matching a result that did not pass, whose statistic is unknown."""
        return msgspec.structs.replace(self, statistic="time")


def cohort_of(run: Run, record: Record, definition: str, statistic: Statistic) -> CohortKey:
    backend = record.env.backend or record.wl.device.partition(":")[0]
    return CohortKey(
        op=record.op,
        source=run.origin.format if run.origin and run.is_foreign else "",
        hardware=run.machine.hardware,
        backend=backend,
        gpu="" if backend == "cpu" else record.env.gpu,
        dtype=record.wl.dtype.removeprefix("torch."),
        threads=record.env.threads or 0,
        definition=definition,
        protocol=str(record.protocol.get("version") or ""),
        group=str(record.protocol.get("cohort") or ""),
        statistic=statistic,
        pass_=record.pass_,
        timer=str(record.protocol.get("requested_timer") or ""),
    )
