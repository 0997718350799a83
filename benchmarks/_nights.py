"""A long history: one real night of runs and matches, copied to other operations and dates.

python _nights.py NIGHT PROJECT NIGHTS   # the real night is built in NIGHT, unless it is there
"""

import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from site_builder.model.match import Match
from site_builder.model.run import RUN_FILE, SCRIPT, Run
from site_builder.store import Store, describe_file, encode_run, new_run_id, timestamp
from site_builder.store.match_file import encode_match
from site_builder.support.digests import digest_bytes

OPERATIONS = [f"operation{number}" for number in range(6)]
NIGHTS_PER_VERSION = 30
_KERNELS = {
    "builtin": "x.softmax(-1)",
    "by_log": "x.log_softmax(-1).exp()",
    "by_logsumexp": "(x - x.logsumexp(-1, keepdim=True)).exp()",
    "by_hand": "(e := (x - x.amax(-1, keepdim=True)).exp()) / e.sum(-1, keepdim=True)",
    "in_place": "(e := (x - x.amax(-1, keepdim=True)).exp_()).div_(e.sum(-1, keepdim=True))",
}
_CELL = '''# /// script
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
# ///
"""Softmax, {name}"""

from pathlib import Path

import torch
from kernels_benchmark_tools import Operation, run_benchmark

operation = Operation(
    name=Path(__file__).parent.name,
    workloads=[{{"name": f"rows{{rows}}", "rows": rows}} for rows in (16, 32, 64, 128, 256, 512)],
    make_inputs=lambda wl, dtype, device: (torch.randn(wl["rows"], 1024).to(device, dtype),),
    reference=lambda x: x.softmax(-1),
)
run_benchmark(kernel_type=operation, impl_name="{name}", impl_func=lambda x: {kernel})
'''


def write_cells(project: Path, operations: list[str]) -> None:
    for operation in operations:
        (project / "cells" / operation).mkdir(parents=True, exist_ok=True)
        for name, kernel in _KERNELS.items():
            code = _CELL.format(name=name, kernel=kernel)
            (project / "cells" / operation / f"{name}.py").write_text(code)


def write_history(night: Store, project: Path, nights: int) -> None:
    """From a store that holds one night of the first operation.

    The pages of every second operation never change. The others are edited once a month.
    """
    write_cells(project, OPERATIONS)
    store = Store(project / "results")
    shutil.copytree(night.root / "inputs", store.root / "inputs")
    (store.root / "matches").mkdir()
    runs, match = night.load()[0], night.load_matches()[0][-1]
    for age in range(nights):
        for number, operation in enumerate(OPERATIONS):
            moment = datetime.now(UTC) - timedelta(days=age + 1, minutes=10 * number)
            version = age // NIGHTS_PER_VERSION if number % 2 else 0
            copies = {run.id: _copy(run, night, store, operation, moment, version) for run in runs}
            _copy_match(match, store, operation, moment + timedelta(minutes=1), copies)


def _copy(run: Run, night: Store, store: Store, op: str, moment: datetime, version: int) -> Run:
    def renamed(text: str) -> str:
        return text.replace(OPERATIONS[0], op)

    assert run.job
    run_id, files = new_run_id(moment), {}
    for name in run.files:
        content = night.path(run, name).read_bytes().replace(OPERATIONS[0].encode(), op.encode())
        if name == SCRIPT:
            content += b"pass\n" * version
        elif name.endswith(("stdout.txt", ".json", ".jsonl")):
            # What a cell measures and prints is never the same twice.
            content += bytes(b" \t"[int(bit)] for bit in f"{int(run_id[-12:], 16):b}") + b"\n"
        path = store.folder(run_id) / renamed(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        files[renamed(name)] = describe_file(path)
    job = replace(run.job, page=renamed(run.page), script=renamed(run.job.script))
    if version:
        job = replace(job, code_digest=digest_bytes(f"{job.code_digest}{version}".encode()))
    results = tuple(map(renamed, run.results))
    copy = replace(run, id=run_id, page=job.page, started=timestamp(moment), job=job)
    copy = replace(copy, files=files, results=results)
    (store.folder(run_id) / RUN_FILE).write_bytes(encode_run(copy))
    return copy


def _copy_match(
    match: Match, store: Store, op: str, moment: datetime, runs: dict[str, Run]
) -> None:
    contenders = tuple(
        replace(each, run=runs[each.run].id, page=runs[each.run].page) for each in match.contenders
    )
    copy = replace(match, op=op, started=timestamp(moment), contenders=contenders)
    match_id, data = encode_match(copy)
    store.match_path(match_id).write_bytes(data)


def main(night: Path, project: Path, nights: int) -> None:
    store = Store(night / "results")
    if not store.root.exists():
        write_cells(night, OPERATIONS[:1])
        subprocess.run([sys.executable, "-m", "site_builder", "build"], cwd=night, check=True)
    if store.load_matches()[0][-1].disturbed:
        sys.exit("Other work disturbed the match, so every build would play it again.")
    write_history(store, project, nights)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
