"""Which records may be compared, and words for what keeps the others apart."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from site_builder.analysis.results import Records, Setting
from site_builder.analysis.rows import Row
from site_builder.model.machine import Machine
from site_builder.model.record import Record, Statistic, Workload
from site_builder.model.run import Run
from site_builder.support.digests import digest_value, hex_of
from site_builder.support.text import count

_NUMBER = re.compile(r"([0-9]{1,18})")


class WorkloadKey(NamedTuple):
    name: str
    axes: bytes


Rows = dict[WorkloadKey, Row]
Sheet = dict[tuple[Setting, str], Rows]
"""By setting and implementation, in the order in which they were measured."""


def sheet_of(runs: Iterable[Run], records: Records) -> Sheet:
    """Pool the rounds of one cell, given newest first."""
    sheet: Sheet = {}
    for run in runs:
        found = records.get(run.id, ())
        hardware = run.machine.hardware if found else ""
        # A record that did not pass has no statistic: it stays with its neighbours.
        usual = {record.op: record.lat_ms.statistic for record in found if record.lat_ms}
        variants: dict[object, dict[object, int]] = {}
        for record in found:
            setting = _setting(run, hardware, record, usual.get(record.op, "p50"))
            key = WorkloadKey(record.wl.name, _canonical(record.wl.axes))
            # Two functions under one name are two implementations, not two rounds of one.
            seen = variants.setdefault((setting, record.impl, key), {})
            nth = seen.setdefault((record.impl_digest, _canonical(record.tags)), len(seen) + 1)
            impl = record.impl if nth == 1 else f"{record.impl} #{nth}"
            row = sheet.setdefault((setting, impl), {}).setdefault(key, Row())
            row.records.append(record)
            # An imported file may hold several processes' records; a cell of ours is one process.
            row.runs.add(f"{run.id} {record.run}" if run.origin else run.id)
    return sheet


def _canonical(value: dict[str, Any]) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def _setting(run: Run, hardware: str, record: Record, usual: Statistic) -> Setting:
    backend = record.env.backend or record.wl.device.partition(":")[0]
    return Setting(
        op=record.op,
        # An old run of a published site comes with its numbers alone, but is one of ours.
        source=run.origin.format if run.origin and run.origin.format != "site-builder" else "",
        hardware=hardware,
        backend=backend,
        gpu="" if backend == "cpu" else record.env.gpu,
        dtype=record.wl.dtype.removeprefix("torch."),
        threads=record.env.threads or 0,
        definition=record.op_digest,
        protocol=str(record.protocol.get("version") or ""),
        cohort=str(record.protocol.get("cohort") or ""),
        statistic=record.lat_ms.statistic if record.lat_ms else usual,
    )


def untimed(setting: Setting) -> Setting:
    """For matching a row that did not pass, whose statistic is unknown."""
    return msgspec.structs.replace(setting, statistic="time")


def short_id(value: object) -> str:
    return hex_of(digest_value(value))[:10]


def alphabetical(name: str) -> tuple[list[str], str]:
    """A sort key under which `problem 9` comes before `problem 10`."""
    parts = _NUMBER.split(name.casefold())
    return [part.zfill(18) if index % 2 else part for index, part in enumerate(parts)], name


def natural_order(lists: Iterable[Iterable[WorkloadKey]]) -> list[WorkloadKey]:
    """Words keep the author's order (small, medium, large), and numbers ascend (768, 1024)."""
    longest_first = sorted((list(keys) for keys in lists), key=len, reverse=True)
    keys = list(dict.fromkeys(key for found in longest_first for key in found))
    parts = {key: _NUMBER.split(key.name) for key in keys}
    numbered = all(key.name[0].isdigit() for key in keys)
    shapes: dict[tuple[str, ...], int] = {}

    def order(key: WorkloadKey) -> tuple[int, list[int]]:
        shape = () if numbered else tuple(parts[key][::2])
        return shapes.setdefault(shape, len(shapes)), [int(part) for part in parts[key][1::2]]

    return sorted(keys, key=order)


def workload_labels(workloads: dict[WorkloadKey, Workload]) -> dict[WorkloadKey, str]:
    """Names, with the axes that differ where several workloads have one name."""
    namesakes: dict[str, list[WorkloadKey]] = {}
    for key in workloads:
        namesakes.setdefault(key.name, []).append(key)
    labels = {key: key.name for key in workloads}
    for name, keys in namesakes.items():
        if len(keys) > 1:
            axes = {key: [f"{k}={v!r}" for k, v in workloads[key].axes.items()] for key in keys}
            uses = Counter(text for texts in axes.values() for text in texts)
            for key, texts in axes.items():
                own = ", ".join(text for text in texts if uses[text] < len(keys))
                labels[key] = f"{name} ({own})" if own else name
    return labels


def device_name(setting: Setting, machine: Machine) -> str:
    if setting.backend == "cpu":
        return msgspec.structs.replace(machine, gpus=()).label
    return setting.gpu or machine.label


def traits(setting: Setting, machine: Machine) -> dict[str, str]:
    """Each part of a setting, in words."""
    return {
        "hardware": ", ".join(filter(None, (machine.label, machine.platform, machine.arch))),
        "device": setting.gpu or setting.backend or "not recorded",
        "dtype": setting.dtype or "not recorded",
        "threads": str(setting.threads or "not recorded"),
        "definition": hex_of(setting.definition)[:8] or "not recorded",
        "protocol": setting.protocol or "not recorded",
        "cohort": setting.cohort or "none",
        "statistic": setting.statistic,
        "source": f"imported from {setting.source}" if setting.source else "run by site-builder",
    }


def differences(before: tuple[Setting, Machine], after: tuple[Setting, Machine]) -> list[str]:
    """Such as `threads: 2 → 4`. Never empty for two settings that differ."""
    old, new = traits(*before), traits(*after)
    found = [f"{name}: {old[name]} → {new[name]}" for name in old if old[name] != new[name]]
    return found or (["the machines' details differ"] if before[0] != after[0] else [])


def label_of(setting: Setting, machine: Machine) -> str:
    threaded = setting.threads and setting.backend in ("cpu", "")
    parts = (
        device_name(setting, machine),
        setting.dtype,
        count(setting.threads, "thread") if threaded else "",
        setting.cohort or ("imported" if setting.source else ""),
    )
    return " · ".join(filter(None, parts))


def distinct_labels(
    places: Sequence[tuple[Setting, Machine]],
) -> list[tuple[str, tuple[str, ...]]]:
    """For each of an operation's settings: a label that no other has, and what sets it apart."""
    words = [traits(*place) for place in places]
    labels = [label_of(*place) for place in places]
    namesakes: dict[str, list[dict[str, str]]] = {}
    for label, said in zip(labels, words, strict=True):
        namesakes.setdefault(label, []).append(said)
    varying, unsaid = _varying(words), {label: _varying(of) for label, of in namesakes.items()}
    found = []
    for label, said, (setting, _) in zip(labels, words, places, strict=True):
        more = [f"{name} {said[name]}" for name in unsaid[label]]
        if len(namesakes[label]) > 1 and not more:
            more = [f"machine {short_id(setting)}"]
        differs = tuple(f"{name}: {said[name]}" for name in varying) or tuple(more)
        found.append((" · ".join([label, *more]), differs))
    return found


def _varying(words: list[dict[str, str]]) -> list[str]:
    return [name for name in words[0] if len({said[name] for said in words}) > 1]
