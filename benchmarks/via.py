"""What a cut connection loses under `--via`, through a real sshd on the loopback.

    python benchmarks/via.py [--count 20]   # kills ssh at random moments of a build

After a cut, every run and match that the build announced must be in the store, whole. No process or
scratch folder may be left there, and the next build must do the rest and repeat nothing.
"""

import argparse
import random
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fleet.daemons import Sshd
from tests.fleet.project import RemoteProject
from tests.support import row, wait_until, writes_records

_LEAVES_A_CHILD = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)\n"


def left_there(sshd: Sshd) -> list[object]:
    processes = psutil.process_iter(["environ"])
    own = [p for p in processes if (p.info["environ"] or {}).get("HOME") == str(sshd.home)]
    return [*own, *sshd.cache.glob("scratch/*")]


def cut(site: RemoteProject, sshd: Sshd, seconds: float) -> str:
    """What had finished. It is empty if the build ended before the cut."""
    shutil.rmtree(site.store.root, ignore_errors=True)
    build = site.start_logged("build", "--via", sshd.via)
    time.sleep(seconds)
    clients = [each for each in psutil.Process(build.pid).children() if each.name() == "ssh"]
    for client in clients:
        client.kill()
    status, said = build.wait(60), site.log.read_text()
    if not clients or status == 0:
        return ""
    (runs, damage), (matches, more) = site.store.load(), site.store.load_matches()
    assert "Traceback" not in said and not damage and not more, said
    assert all(run.outcome == "passed" for run in runs), said
    assert not any(match.dropouts for match in matches), said
    assert {run.page for run in runs} == set(re.findall(r"(?m)^passed +(\S+)", said)), said
    assert {m.op for m in matches} == set(re.findall(r"(?m)^played +match of (\S+)", said)), said
    wait_until(lambda: not left_there(sshd), 20)
    assert len(site.build("--via", sshd.via)) == 6 - len(runs), site.said
    after = site.store.load_matches()[0]
    assert len(after) == 3 and all(match in after for match in matches), site.said
    return f"exit {status}, {len(runs)} runs and {len(matches)} matches kept"


def cuts(sshd: Sshd, folder: Path, count: int) -> None:
    site = RemoteProject(folder, folder)
    site.command.insert(1, "-u")  # Any other command than the usual one gets a fresh Python.
    site.write("cells/private.txt", "For no one else")
    for op in ("add", "mul", "sum"):
        for impl, p50 in (("a", 1.0), ("b", 9.0)):
            code = _LEAVES_A_CHILD + writes_records(row(impl, p50=p50) | {"op": op})
            site.page(f"{op}_{impl}", code, private=["private.txt"])
    site.build("--via", sshd.via)
    shutil.rmtree(site.store.root)
    start = time.monotonic()
    site.build("--via", sshd.via)
    whole, chance, made = time.monotonic() - start, random.Random(0), 0
    while made < count:
        seconds = chance.uniform(0, whole)
        if found := cut(site, sshd, seconds):
            made += 1
            print(f"Cut {made}, after {seconds:.2f} s of {whole:.1f}: {found}", flush=True)
    print(f"{count} cuts lost nothing that had finished, and left nothing there.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20, help="of cuts")
    count = parser.parse_args().count
    with Sshd() as sshd, tempfile.TemporaryDirectory() as folder:
        cuts(sshd, Path(folder), count)


if __name__ == "__main__":
    main()
