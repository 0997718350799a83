"""Made-up records, runs, stores and sites, for tests that need results but not a real cell."""

import hashlib
import json
import math
import random
import statistics
from datetime import UTC, datetime, timedelta
from pathlib import Path

from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.site import analyse, latest_entries, list_alone
from site_builder.model.job import File, Job, RunOptions
from site_builder.model.machine import Gpu, Machine
from site_builder.model.match import MATCH_FORMAT, Contender, Dropout, Heat, Match
from site_builder.model.page import Cell, Page
from site_builder.model.record import RECORD_SCHEMA, Record
from site_builder.model.run import ARTIFACTS, PACKAGES, RUN_FORMAT, SCRIPT, STDOUT, Origin, Run
from site_builder.model.site import CellState, LatestRuns, Site
from site_builder.report.colours import Colours
from site_builder.report.tables import tables_by_operation
from site_builder.store import Store, describe_file, new_run_id, timestamp
from site_builder.store.records import read_run_records
from site_builder.support.digests import digest_bytes

CPU = Machine(platform="linux", arch="x86_64", cpu="Example CPU", cores=8, python="3.11.7")
GPU = Machine(
    platform="linux",
    arch="x86_64",
    cpu="Example CPU",
    cores=8,
    gpus=(Gpu("cuda", "Example GPU", "80 GB"),),
    driver="580.1",
    python="3.11.7",
)
IMPORTED = Origin(format="kernelbench", source="times.json", credit="Example Lab", license="MIT")
_EVENT = {
    "name": "aten::mul",
    "calls": 3,
    "self_cpu_us": 90.0,
    "cpu_us": 120.0,
    "self_device_us": None,
    "device_us": None,
}
_START = datetime(2026, 1, 1, tzinfo=UTC)


def timing(p50: float, spread: float = 0.003) -> dict:
    """A full `lat_ms`, whose interval reaches `spread` to each side."""
    dice = random.Random(f"{p50}")
    samples = [p50 * dice.lognormvariate(0, 0.04) for _ in range(41)]
    scale = p50 / statistics.median(samples)
    samples = [sample * scale for sample in samples]
    ordered = sorted(samples)
    return {
        "p10": ordered[4],
        "p50": p50,
        "p90": ordered[36],
        "mean": statistics.fmean(samples),
        "std": statistics.stdev(samples),
        "min": ordered[0],
        "max": ordered[-1],
        "iqr": ordered[30] - ordered[10],
        "outliers": 0,
        "ci95": [p50 / (1 + spread), p50 * (1 + spread)],
        "reps": len(samples),
        "warmup": 10,
        "raw_times": samples,
        "has_warnings": False,
        "dropped": 0,
    }


def record(
    impl: str = "eager",
    workload: str = "small",
    p50: float = 1.0,
    *,
    op: str = "activation",
    baseline: float | None = 1.0,
    status: str = "passed",
    gpu: str = "",
    spread: float = 0.003,
    **changes,
) -> dict:
    """A record as the harness writes it. A dict in `changes` is merged into the field's own."""
    backend = "cuda" if gpu else "cpu"
    passed = status == "passed"
    error = 1e-7 if passed else 0.5
    data = {
        "schema": RECORD_SCHEMA,
        "ts": "2026-01-01T00:00:00Z",
        "run": "0" * 32,
        "op": op,
        "op_digest": digest_bytes(op.encode()),
        "impl": impl,
        "impl_digest": digest_bytes(impl.encode()),
        "tags": {"family": "example"},
        "wl": {"name": workload, "dtype": "float32", "device": backend, "seed": 0},
        "env": {
            "torch": "2.13.0",
            "gpu": gpu,
            "py": "3.11.7",
            "backend": backend,
            "cpu": CPU.cpu,
            "threads": 8,
        },
        "protocol": {"version": 1, "timer": "events" if gpu else "wall"},
        "status": status,
        "ok": passed,
        "err": {"type": "RuntimeError", "msg": "out of memory"} if status == "error" else None,
        "absmax": error,
        "corr": {"ok": passed, "absmax": error, "allowed": 1e-5, "baseline_absmax": 1e-7},
        "warnings": [],
        "lat_ms": timing(p50, spread) if passed else None,
        "wall_ms": timing(p50 + 0.01 * bool(gpu), spread) if passed else None,
        "compile_ms": 3 * p50 if passed else None,
        "flops": 1_000_000,
        "bytes": 4_000_000,
        "profile": [_EVENT],
    }
    if passed and baseline:
        value = baseline / p50
        data["baseline"] = {
            "name": "torch",
            "digest": digest_bytes(b"baseline"),
            "lat_ms": timing(baseline, spread),
            "wall_ms": timing(baseline + 0.01 * bool(gpu), spread),
        }
        data["speedup"] = {
            "value": value,
            "ci95": [value / (1 + spread), value * (1 + spread)],
            "verdict": "faster" if value > 1.02 else "slower" if value < 0.98 else "same",
        }
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(data.get(key), dict)
        data[key] = data[key] | value if both else value
    return data


CEILINGS = {
    "method": "A copy, and a product.",
    "measured": "2026-01-01T00:00:00Z",
    "bandwidth": [[1e4, 1e10], [1e6, 1e11], [1e8, 1e10]],
    "arithmetic": {"float32": 1e11},
}


def swept(impl, times, *, sizes=(256, 1024, 4096), megabytes=1.0, pass_="forward", **changes):
    """Records along the axis `rows`, on which the baseline takes 1 ms and 8 MB for each 1,024.

    `times` are multiples of the baseline's. None stands for running out of memory.
    """
    records = []
    for rows, time in zip(sizes, times, strict=True):
        scale = rows / 1024
        fields = {
            "pass": pass_,
            "wl": {"rows": rows, "cols": 64},
            "peak_bytes": round(1e6 * megabytes * scale),
            "baseline_peak_bytes": round(8e6 * scale),
            "flops": 2e7 * scale,
            "bytes": 4e6 * scale,
            "ceilings": CEILINGS,
        }
        if time is None:
            fields |= {"status": "skipped", "out_of_memory": True, "peak_bytes": None}
            fields |= {"err": {"type": "OutOfMemoryError", "msg": "Tried to allocate 9 GiB."}}
        ms = scale * (time or 1)
        records.append(record(impl, f"rows{rows}", ms, baseline=scale, **fields | changes))
    return records


def minimal(impl: str = "mine", workload: str = "small", p50: float = 1.0) -> dict:
    """The least that a hand-written record holds."""
    return {"impl": impl, "wl": {"name": workload}, "ok": True, "lat_ms": {"p50": p50}}


def jsonl(records) -> bytes:
    return "".join(json.dumps(data) + "\n" for data in records).encode()


def contender(role: str = "current", impl: str = "a", run: Run | None = None, line=1) -> Contender:
    if run is None:
        return Contender(role=role, impl=impl, run="", page=impl, cell=impl, line=line)
    return Contender(role=role, impl=impl, run=run.id, page=run.page, cell=run.cell, line=line)


def made_up_match(contenders, launches, **fields) -> Match:
    defaults = {"op": "activation", "started": timestamp(_START), "duration": 9.0}
    defaults |= {"format": MATCH_FORMAT, "machine": CPU, "method": "turns"}
    return Match(contenders=tuple(contenders), launches=tuple(launches), **defaults | fields)


def _luck(dice: random.Random, launches: int, noise: float) -> list[float]:
    """A factor for each launch. Their geometric mean is 1, so that tests can name exact figures."""
    logs = [dice.gauss(0, noise) for _ in range(launches)]
    return [math.exp(log - statistics.fmean(logs)) for log in logs]


def _heats(workload: str, turns: dict[int, float], *, pairs: bool, **fields) -> list[Heat]:
    """In pairs, the last contender is the anchor, and the machine slows from heat to heat."""
    anchor = max(turns)
    groups = [(one, anchor) for one in turns if one != anchor] if pairs else [tuple(turns)]
    heats = []
    for slowness, group in enumerate(groups, 1):
        paces = (slowness / 1.05, slowness, slowness * 1.05)
        rounds = tuple({one: turns[one] * pace for one in group} for pace in paces)
        retaken = ({one: turns[one] * 3 for one in group},)
        heats.append(Heat(workload=workload, rounds=rounds, retaken=retaken, **fields))
    return heats


class Results:
    """A real store in `folder`, to which each `add` publishes a run, an hour after the last."""

    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)
        self.runs: list[Run] = []
        self.matches: list[Match] = []

    def add(
        self,
        page: str,
        records=(),
        *,
        code: str = "print('hello')\n",
        machine: Machine = CPU,
        device: str = "",
        inputs: dict[str, bytes] | None = None,
        files: dict[str, bytes] | None = None,
        **fields,
    ) -> Run:
        """`files` are extra files of the run; `fields` are those of `Run`, such as `origin`."""
        moment = _START + timedelta(hours=len(self.runs))
        cell = fields.pop("cell", page.rpartition("/")[2])
        by_file: dict[str, list[dict]] = {}
        for data in records:
            by_file.setdefault(f"{ARTIFACTS}{data.get('op', 'bench')}.jsonl", []).append(data)
        contents = {name: jsonl(found) for name, found in by_file.items()}
        defaults = {"outcome": "wrong" if any(_failed(data) for data in records) else "passed"}
        if not fields.get("origin"):
            contents |= {SCRIPT: code.encode(), STDOUT: b"hello\n", PACKAGES: b"torch==2.13.0\n"}
            defaults |= {
                "job": self._job(page, cell, code, device, inputs or {}),
                "packages": {"torch": "2.13.0"},
                "python": machine.python,
                "exit_status": 0,
                "duration": 1.5,
            }
        contents |= files or {}
        with self.store.draft() as draft:
            for name, content in contents.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
            identity = hashlib.sha256(repr((page, contents, machine)).encode()).hexdigest()
            defaults |= {
                "format": RUN_FORMAT,
                "id": new_run_id(moment, identity),
                "started": timestamp(moment),
                "title": cell.replace("_", " ").capitalize(),
                "files": {name: describe_file(draft / name) for name in contents},
                "results": tuple(by_file),
            }
            run = Run(page=page, cell=cell, machine=machine, **defaults | fields)
            self.store.publish(run, draft)
        if run.origin:
            self.store.mark_imported(run.id)
        self.runs.append(run)
        return run

    def _job(self, page: str, cell: str, code: str, device: str, inputs: dict) -> Job:
        for content in inputs.values():
            self.store.add_input(digest_bytes(content), content)
        return Job(
            page=page,
            cell=cell,
            script=f"cells/{page}.py",
            code_digest=digest_bytes(code.encode()),
            inputs={name: File(digest_bytes(data), len(data)) for name, data in inputs.items()},
            dependencies=("torch==2.13.0",),
            options=RunOptions(device=device),
        )

    def match(self, *current: Run, previous=(), **options) -> Match:
        """Store a match between all that these runs measured. `options` are those of `_match`."""
        entries = self._entries()
        seats = [("current", entry) for run in current for entry in entries.of([run])]
        seats += [("previous", entry) for run in previous for entry in entries.of([run])]
        return self._match(seats, **options)

    def play(self, outdated: dict[str, str] | None = None, **options) -> None:
        """Store a match for each cohort that has a new run, with the last right versions too."""
        entries, cohorts = self._entries(), {}
        for entry in latest_entries(self.site(outdated), entries):
            if entry.contends and entry.run.job:
                cohorts.setdefault(entry.cohort, []).append(entry)
        played = {(match.title, run) for match in self.matches for run in match.runs}
        for found in cohorts.values():
            found.sort(key=lambda entry: (entry.cell, entry.impl))
            if new := [
                entry for entry in found if (entry.cohort.title, entry.run.id) not in played
            ]:
                previous = filter(None, (self._previous(entry, entries) for entry in new))
                seats = [("current", entry) for entry in found]
                seats += [("previous", entry) for entry in previous]
                has_baseline = any(each.baseline for each in found[0].measurements.values())
                if len(seats) > 1 or has_baseline:
                    self._match(seats, **options)

    def _entries(self) -> Entries:
        return Entries(lambda run: read_run_records(self.store, run))

    def _previous(self, entry: Entry, entries: Entries) -> Entry | None:
        for run in reversed(self.runs):
            if (
                run.key == entry.cell
                and run.job
                and run.job != entry.run.job
                and not run.reproduces
            ):
                for old in entries.of([run]):
                    if old.contends and (old.cohort, old.impl) == (entry.cohort, entry.impl):
                        return old
        return None

    def _match(
        self,
        seats: list[tuple[str, Entry]],
        *,
        launches: int = 4,
        noise: float = 0.002,
        seed: int = 0,
        pace: dict[str, float] | None = None,
        out: dict[str, str] | None = None,
        disturbed=(),
        pairs: bool = False,
        wall: bool = False,
    ) -> Match:
        """Each takes as long as its records say, times its `pace`, and the baseline as the first's.

        `noise` is the spread between launches. `out` has the log of each that crashed. `pace` and
        `out` are by implementation, and `disturbed` holds names of workloads.
        """
        contenders = [contender(role, e.impl, e.run, e.line) for role, e in seats]
        names, times = {}, {}
        for number, (_, entry) in enumerate(seats):
            for key, each in entry.measurements.items():
                if each.ok:
                    names[key] = each.record.wl.name
                    ms = each.record.timing(wall=wall).value * (pace or {}).get(entry.impl, 1)
                    times.setdefault(key, {})[number] = ms
                    if each.record.baseline:
                        times[key].setdefault(len(seats), each.record.baseline.lat_ms.value)
        if any(len(seats) in found for found in times.values()):
            first = seats[0][1]
            contenders.append(contender("baseline", first.impl, first.run, first.line))
        dice, played = random.Random(seed), [[] for _ in range(launches)]
        for key, usual in times.items():
            luck = {number: _luck(dice, launches, noise) for number in usual}
            for launch, heats in enumerate(played):
                turns = {number: ms * luck[number][launch] for number, ms in usual.items()}
                heats += _heats(
                    key, turns, pairs=pairs, disturbed=names[key] in disturbed, wall=wall
                )
        dropouts = [
            Dropout(contender=number, fault="crashed", reason="It crashed.", log=out[entry.impl])
            for number, (_, entry) in enumerate(seats)
            if entry.impl in (out or {})
        ]
        moment = _START + timedelta(hours=len(self.runs) - 1, minutes=1, seconds=len(self.matches))
        match = made_up_match(
            contenders,
            map(tuple, played),
            op=seats[0][1].cohort.op,
            pass_=seats[0][1].cohort.pass_,
            started=timestamp(moment),
            machine=seats[0][1].run.machine,
            dropouts=tuple(dropouts),
            calls={
                key: each.record.calls
                for key, each in seats[0][1].measurements.items()
                if each.record.calls
            },
            **({"method": "pairs", "why": "there is too little memory for all"} if pairs else {}),
        )
        self.matches.append(self.store.add_match(match))
        return self.matches[-1]

    def records(self) -> dict[str, list[Record]]:
        return {run.id: read_run_records(self.store, run) for run in self.runs}

    def site(self, outdated: dict[str, str] | None = None) -> Site:
        """The site that a build would find. `outdated` gives a reason for each stale page."""
        places: dict = {}
        for run in reversed(self.runs):
            if not run.reproduces:
                place = (run.machine.hardware, run.job.options.device if run.job else "")
                places.setdefault(run.key, {}).setdefault(place, []).append(run)
        states, pages = {}, {}
        for key in sorted(places):
            reason = (outdated or {}).get(key.page, "")
            latest_runs = [LatestRuns(_rounds(runs), reason) for runs in places[key].values()]
            states[key] = CellState(tuple(latest_runs))
            pages.setdefault(key.page, []).append(latest_runs[0].runs[0])
        return Site(
            pages=tuple(self._page(runs) for runs in pages.values() if runs[0].job),
            imported_pages=tuple(self._page(runs) for runs in pages.values() if not runs[0].job),
            states=states,
            runs=tuple(self.runs),
        )

    def _page(self, runs: list[Run]) -> Page:
        path = f"cells/{runs[0].page}.py"
        cells = [
            Cell(
                id=run.cell,
                code=self.store.path(run, SCRIPT).read_text() if run.job else "",
                script=path,
                base=path.rpartition("/")[0],
            )
            for run in runs
        ]
        return Page(
            slug=runs[0].page, path=path, kind="script", title=runs[0].title, cells=tuple(cells)
        )


def tables_of(site: Site, records: dict, matches=()) -> dict:
    """Each operation's tables, as the site shows them."""
    found = analyse(site, records, matches)
    own = (e for entries in found.entries.values() for e in entries if not e.run.reproduces)
    colours = Colours((entry.cohort.op, entry.cell, entry.impl) for entry in own)
    return tables_by_operation(found.rankings, colours)


def tables_of_run(run: Run, records) -> list:
    rankings = list_alone(Entries(lambda _: records).of([run]))
    return [t for tables in tables_by_operation(rankings, Colours()).values() for t in tables]


def _failed(data: dict) -> bool:
    return not data.get("ok") and data.get("status") != "skipped"


def _rounds(newest_first: list[Run]) -> tuple[Run, ...]:
    head = newest_first[0]
    rounds = [head]
    for run in [] if head.rerun else newest_first[1:]:
        same = (run.job, run.machine, run.packages) == (head.job, head.machine, head.packages)
        if not (head.job and same and head.outcome == run.outcome == "passed"):
            break
        rounds.append(run)
    return tuple(rounds)
