"""The gate's findings and a reproduction's, as text, Markdown and JSON."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

import msgspec

from site_builder.analysis.changes import changes_between
from site_builder.analysis.gate_results import ALARMS, Gate, GateRow
from site_builder.analysis.results import Agreement, Result, Shift
from site_builder.report import numbers
from site_builder.report.wording import listed

GATE_FORMAT = 1
_LONGEST_LINE = 500
_HEADINGS = ("Workload", "Before", "After", "Change", "Noise", "Verdict", "")
_KEY = (
    "Figures are p50 (speedup). Change is in time taken, judged by the speedup where both sides "
    "have one baseline. Noise is the least change that counts."
)
_Line = tuple[str, ...]


def gate_text(gate: Gate) -> str:
    parts = ["\n".join([*map(_plain, about), *_aligned(lines)]) for about, lines in _sections(gate)]
    return "\n\n".join([*parts, *[_KEY] * bool(gate.tested), _plain(gate.summary)])


def gate_markdown(gate: Gate) -> str:
    """The verdict comes first, as a pull request's comment is read from the top."""
    parts = [f"**{_markdown(gate.summary)}**"]
    for (title, *about), lines in _sections(gate):
        rows = ["| " + " | ".join(map(_markdown, line)) + " |" for line in lines]
        parts += [f"#### {_markdown(title)}", *map(_markdown, about)]
        if rows:
            parts.append("\n".join([rows[0], "|---|--:|--:|--:|--:|---|---|", *rows[1:]]))
    return "\n\n".join([*parts, *[_KEY] * bool(gate.tested)])


def gate_json(gate: Gate) -> str:
    document = {
        "format": GATE_FORMAT,
        "outcome": gate.outcome,
        "summary": gate.summary,
        "tested": gate.tested,
        "counts": gate.tally,
        "rows": [_row_json(row) for row in gate.rows],
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode()


def agreement_text(agreement: Agreement) -> str:
    parts = []
    for (op, impl), rows in itertools.groupby(agreement.rows, lambda row: (row.op, row.impl)):
        lines: list[_Line] = [("Workload", "Published", "Here", *_HEADINGS[3:])]
        lines += [
            (r.workload, *map(_figure, (r.original, r.repeat)), *_shift(r.shift), r.verdict, r.note)
            for r in rows
        ]
        parts.append("\n".join([_plain(f"{op} · {impl}"), *_aligned(lines)]))
    parts += [_KEY] * any(row.shift for row in agreement.rows)
    differences = [f"  {_plain(str(change))}" for change in agreement.differences]
    same = "The machines and packages are the same."
    parts.append(
        "\n".join(["Differences, published → here:", *differences]) if differences else same
    )
    return "\n\n".join([*parts, _plain(f"Verdict: {agreement.verdict}. {agreement.summary}")])


def _sections(gate: Gate) -> Iterator[tuple[list[str], list[_Line]]]:
    """For each implementation on each machine: lines about it, and its table if it has one."""
    shown = (row for row in gate.rows if row.verdict != "not rerun")
    for names, group in itertools.groupby(shown, lambda row: row.group):
        rows = list(group)
        about = [" · ".join(filter(None, names))]
        pair = next(
            ((r.before_run, r.after_run) for r in rows if r.before_run and r.after_run), None
        )
        if pair and (changes := changes_between(*pair)):
            about.append(f"Since then: {listed([str(change) for change in changes], most=6)}")
        if rows[0].scope == "cell":
            yield about + [": ".join(filter(None, (_verdict(r), r.note))) for r in rows], []
        else:
            yield about, [_HEADINGS, *map(_line, rows, [None, *rows])]


def _line(row: GateRow, previous: GateRow | None) -> _Line:
    note = "As above." if row.note and previous and previous.note == row.note else row.note
    figures = (_figure(row.before), _figure(row.after), *_shift(row.shift))
    return (row.workload or f"({row.scope})", *figures, _verdict(row), note)


def _verdict(row: GateRow) -> str:
    return row.verdict.upper() if row.verdict in ALARMS else row.verdict


def _figure(result: Result | None) -> str:
    if not result or not result.time or not result.record.lat_ms:
        return result.status if result else numbers.ABSENT
    statistic = result.record.lat_ms.statistic
    parts = (
        numbers.duration(result.time.value),
        statistic * (statistic != "p50"),
        f"({numbers.ratio(result.speedup.value)})" if result.speedup else "",
    )
    return " ".join(filter(None, parts))


def _shift(shift: Shift | None) -> tuple[str, str]:
    if not shift:
        return "", ""
    return numbers.percent_change(shift.ratio), f"{shift.noise - 1:,.1%}"


def _aligned(lines: Sequence[_Line]) -> list[str]:
    cells = [[_plain(text) for text in line] for line in lines]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    aligned = []
    for line in cells:
        pads = [" " * (width - _width(text)) for text, width in zip(line, widths, strict=True)]
        padded = [
            pad + text if 1 <= index <= 4 else text + pad
            for index, (text, pad) in enumerate(zip(line, pads, strict=True))
        ]
        aligned.append(("  " + "  ".join(padded)).rstrip())
    return aligned


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _plain(text: str) -> str:
    """One line, with nothing that could steer a terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "…"


def _markdown(text: str) -> str:
    """An underscore within a word means nothing in Markdown, and names are full of them."""
    return re.sub(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _plain(text))


def _row_json(row: GateRow) -> dict[str, object]:
    names = ("scope", "cell", "machine", "op", "impl", "workload", "verdict", "note")
    sides = {"before": (row.before, row.before_run), "after": (row.after, row.after_run)}
    return {
        **{name: getattr(row, name) for name in names},
        **{name: run and {"run": run.id, **_result_json(r)} for name, (r, run) in sides.items()},
        "change": row.shift,
    }


def _result_json(result: Result | None) -> dict[str, object]:
    timing = result and result.time and result.record.lat_ms
    return {
        "status": result and result.status,
        "statistic": timing and timing.statistic,
        "time_ms": result and result.time,
        "speedup": result and result.speedup,
    }
