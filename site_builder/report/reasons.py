"""Why a kernel is slower, what limits it and what its compiler did, in words."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from site_builder.analysis.findings import Finding
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.reasons import (
    HARMFUL_SPILL_BYTES,
    OUTSIDE,
    Costs,
    Kind,
    Loss,
    allocated_by,
    explained_losses,
    most_telling,
)
from site_builder.analysis.roofline import share_of_peak
from site_builder.model.record import CallStep, Remark
from site_builder.report import numbers
from site_builder.report.ceilings import share_value
from site_builder.report.wording import joined, listed
from site_builder.support.text import count

_NOISE = re.compile(r"^void |at::native::|\(anonymous namespace\)::|c10::|std::|::operator\(\)")
_LONGEST_NAME = 80
_STATES = {
    "vectorised": "A loop was vectorised",
    "by hand": "A loop uses vector instructions that its author wrote",
    "scalar": "A loop was not vectorised",
    "break": "The graph breaks",
}


def short_name(name: str) -> str:
    """A kernel's has hundreds of characters. The profiler's table gives them all."""
    name = _NOISE.sub("", name).replace("`", "'")
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _places(remarks: Sequence[Remark]) -> str:
    return listed([f"`{each.file}:{each.line}`" for each in remarks])


def _scalar(loops: Sequence[Remark]) -> str:
    which = "a loop that was" if len(loops) == 1 else "loops that were"
    return f"has {which} not vectorised (at {_places(loops)})"


def _broken(breaks: Sequence[Remark]) -> str:
    return f"has {count(len(breaks), 'graph break')} (at {_places(breaks)})"


def _spent(step: CallStep) -> str:
    where = OUTSIDE if step.name == OUTSIDE else f"in `{short_name(step.name)}`"
    return f"spends {micro(step.us)} {where}"


def _spills(step: CallStep) -> str:
    spilled = numbers.size(step.spilled_bytes)
    return f"spills {spilled} of each thread’s registers to memory in `{short_name(step.name)}`"


def micro(us: float, signed: bool = False) -> str:
    sign = "−" if us < 0 else "+" * signed
    return sign + numbers.duration(abs(us) / 1e3) if us else numbers.ABSENT


_CLAUSES: dict[Kind, tuple[Callable[[Any], str], Callable[[Any], str]]] = {
    "break": (_broken, lambda _: "compiles to one graph"),
    "eager": (
        lambda _: "was left uncompiled (a graph break in a loop does that)",
        lambda _: "is compiled",
    ),
    "threads": (lambda n: f"works on {count(n, 'thread')}", lambda n: f"works on {n}"),
    "scalar": (_scalar, lambda n: f"has {count(n, 'vectorised loop')}"),
    "spills": (_spills, str),
    "launches": (lambda n: f"launches {n:,} kernels", lambda n: f"launches {n:,}"),
    "operators": (lambda n: f"calls {n:,} operators", lambda n: f"calls {n or 'none'}"),
    "temporaries": (
        lambda size: f"allocates {numbers.size(size)} for its output and temporaries",
        lambda size: f"allocates {numbers.size(size)}",
    ),
    "fixed": (
        lambda ms: f"has a fixed cost of about {numbers.duration(ms)} a call",
        lambda ms: f"has a fixed cost of about {numbers.duration(ms)}",
    ),
    "step": (_spent, lambda step: f"spends {micro(step.us) if step.us else 'no time'} there"),
}


def sentence(loss: Loss, slow: str, fast: str) -> str:
    own = " and ".join(_CLAUSES[kind][0](value) for kind, value, _ in loss.reasons)
    rival = " and ".join(
        _CLAUSES[kind][1](value) for kind, _, value in loss.reasons if value is not None
    )
    fact = f"On {loss.row.workload}, {slow} takes {numbers.ratio(loss.ratio)} as long as {fast}"
    return f"{fact}, probably because it {own}{f', while {fast} {rival}' if rival else ''}."


def regression_reasons(findings: Sequence[Finding]) -> list[str]:
    """One sentence or none, for one implementation."""
    met = [each.comparison for each in findings if each.comparison and each.scope == "workload"]
    worse = {each.after.key for each in findings if each.after and each.verdict == "regression"}
    losses = explained_losses(met) if worse else []
    loss = most_telling([each for each in losses if each.side and each.row.key in worse])
    return [sentence(loss, "the new version", "the old one").replace("`", "")] if loss else []


def spill_sentence(kernels: Sequence[CallStep]) -> str:
    """For those that were compiled and not timed."""
    worst = max(kernels, key=lambda kernel: kernel.spilled_bytes or 0, default=None)
    if not worst or (worst.spilled_bytes or 0) < HARMFUL_SPILL_BYTES:
        return ""
    return f"Compiled for {worst.arch}, this code {_spills(worst)}, which is likely to slow it."


def limits(row: Measurement, costs: Costs | None) -> list[tuple[str, str]]:
    found = {}
    if costs:
        is_seen = row.time and costs.fixed_ms > row.time.value / 50
        fixed = (
            f"about {numbers.duration(costs.fixed_ms)} a call" if is_seen else "too small to matter"
        )
        found["Fixed cost"] = fixed
        found["Cost of size"] = f"{numbers.duration(costs.unit_ms)} for each {costs.unit}"
    if share := share_of_peak(row):
        value, ceiling = share_value(row), "bandwidth" if share.bound == "memory" else "arithmetic"
        found["Ceiling"] = joined(": ", f"{value.text} of peak {ceiling}", value.note)
    sizes = {"allocated in all": allocated_by(row), "held at once": row.peak_bytes}
    known = (f"{numbers.size(size)} {words}" for words, size in sizes.items() if size is not None)
    found["Memory"] = ", ".join(known)
    if row.threads_used:
        idle = (row.record.env.threads or 0) - row.threads_used
        found["Threads"] = f"{row.threads_used} working" + (f", {idle} idle" if idle > 0 else "")
    return [(name, text) for name, text in found.items() if text]


def remark_text(remark: Remark) -> str:
    return joined(": ", _STATES[remark.state], remark.cause.rstrip(".")) + "."


def kernel_text(kernel: CallStep) -> str:
    return f"`{short_name(kernel.name)}`: {', '.join(_needs(kernel))}."


def _needs(kernel: CallStep) -> Iterator[str]:
    yield f"{kernel.registers} registers" + (f" on {kernel.arch}" if kernel.arch else "")
    if (spilled := kernel.spilled_bytes) is not None:
        yield f"{numbers.size(spilled)} spilled" if spilled else "no spills"
    yield f"{numbers.size(kernel.shared_bytes)} of shared memory"
    if kernel.grid:
        grid, block = ("×".join(map(str, each)) for each in (kernel.grid, kernel.block))
        yield f"a grid of {grid} blocks of {block} threads"
    if kernel.occupancy is not None:
        yield f"an estimated occupancy of {kernel.occupancy:g}%"
    elif kernel.arch and kernel.registers:
        # A multiprocessor has 65,536 registers, and gives them to a thread in eights.
        threads = 65536 // (-(-kernel.registers // 8) * 8) // 32 * 32
        yield f"room for at most {min(threads, 2048):,} threads on a multiprocessor"
