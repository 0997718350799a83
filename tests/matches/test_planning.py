"""Which matches a build plays. These cells type their records, so they run as whole processes."""

import shutil

import pytest
from msgspec.structs import replace

from tests.factories import record
from tests.matches.cells import gate, matches, places, table, typed_cell
from tests.support import Sandbox, writes_records


def players(match):
    return [(each.role, each.impl) for each in match.contenders]


def test_cells_that_write_their_own_records_alternate_as_whole_processes(site):
    typed_cell(site, "a", 1.0)
    site.build()
    assert matches(site) == []
    typed_cell(site, "b", 1.03)
    typed_cell(site, "c", 1.01)
    site.build()
    assert site.said.index("passed  c") < site.said.index("match of sum")
    (match,) = matches(site)
    assert (match.method, len(match.launches)) == ("processes", 3)
    assert places(site, "sum") == {"a": 1, "c": 1, "b": 2}
    assert "a writes its own records" in site.html("_ops/sum")
    site.build()
    assert matches(site) == [match]


def test_a_match_that_was_killed_goes_on_from_its_last_pair_of_launches(site, tmp_path):
    log = tmp_path / "starts"
    # Its first start is its run's, so its fourth is the third launch.
    kills = f"""
        import os
        print(file=open({str(log)!r}, "a"), flush=True)
        if os.path.getsize({str(log)!r}) == 4:
            os.kill(os.getppid(), 9)
    """
    typed_cell(site, "a", 1.0, kills)
    typed_cell(site, "b", 2.0)
    build = site.start("build")
    build.communicate()
    assert (build.returncode, matches(site)) == (-9, [])
    site.build()
    (match,) = matches(site)
    assert (len(match.launches), log.stat().st_size) == (3, 5)
    assert list(match.schedule) == sorted(match.schedule)
    assert places(site, "sum") == {"a": 1, "b": 2}


def test_a_cell_that_only_looks_like_the_harness_falls_back_too(site):
    for name, p50 in (("a", 1.0), ("b", 2.0)):
        site.page(name, writes_records(record(name, p50=p50, baseline=4.0)))
    site.build()
    assert "does not answer the referee" in matches(site)[0].why
    assert places(site, "activation") == {"a": 1, "b": 2, "baseline": 3}


GREETS_AS_AN_OLD_COPY = """
import os, socket
if address := os.environ.get("KERNELS_BENCHMARK_REFEREE"):
    referee = socket.socket(socket.AF_UNIX)
    referee.connect(address)
    referee.sendall(b'{"op": "activation", "impl": "a"}\\n')
    referee.recv(1)
"""


def test_a_projects_old_copy_of_the_harness_plays_as_whole_processes(site):
    site.page("a", GREETS_AS_AN_OLD_COPY + writes_records(record("a", baseline=4.0)))
    site.build()
    (match,) = matches(site)
    assert (match.method, match.why) == ("processes", "a has another version of the harness")
    assert places(site, "activation") == {"a": 1, "baseline": 2}


def test_an_edit_replays_its_own_cohort_alone_and_only_once(site):
    typed_cell(site, "a", 1.0)
    typed_cell(site, "b", 2.0)
    for name in ("c", "d"):
        site.page(name, writes_records(record(name, op="other")))
    site.build()
    typed_cell(site, "a", 1.04)
    site.build()
    *_, step = matches(site)
    assert len(matches(site)) == 3
    assert players(step) == [("current", "a"), ("current", "b"), ("previous", "a")]
    site.build("a", "--rerun")
    assert players(matches(site)[-1]) == [("current", "a"), ("current", "b")]
    assert gate(site, status=1)["counts"]["regression"] == 1


def test_deleting_or_damaging_a_match_loses_only_the_ranks(site):
    typed_cell(site, "a", 1.0)
    typed_cell(site, "b", 2.0)
    site.build()
    (path,) = site.match_files()
    path.write_bytes(path.read_bytes().replace(b'"1":2.0', b'"1":0.5'))
    assert "It was changed" in site.run("build", "--no-run")
    assert places(site, "sum") == {"a": None, "b": None}
    assert table(site, "sum")["entries"][0]["time_ms"]["value"] == 1.0
    path.unlink()
    assert site.build() == []
    assert places(site, "sum") == {"a": 1, "b": 2}


def test_a_disturbed_match_leads_nothing_and_is_played_again(site, tmp_path):
    busy = tmp_path / "busy"
    busy.touch()
    for name, p50 in (("a", 1.0), ("b", 2.0)):
        warned = record(name, p50=p50, warnings=[{"code": "busy_device", "message": "Busy."}])
        quiet = writes_records(record(name, p50=p50))
        site.page(
            name,
            f"import os\n{writes_records(warned)} if os.path.exists({str(busy)!r}) else {quiet}",
        )
    site.build()
    assert (matches(site)[0].disturbed, table(site, "activation")["leaders"]) == (True, [])
    busy.unlink()
    assert site.build() == []
    assert [leader["impl"] for leader in table(site, "activation")["leaders"]] == ["a"]


def test_compare_plays_the_base_version_that_no_build_has_met(site, tmp_path):
    typed_cell(site, "a", 1.0)
    site.build("--results", tmp_path / "base")
    typed_cell(site, "a", 1.1)
    site.build()
    assert matches(site) == []
    (row,) = gate(site, tmp_path / "base", status=1)["rows"]
    assert row["change"]["ratio"] == pytest.approx(1.1)
    gate(site, tmp_path / "base", status=1)
    assert len(matches(site)) == 1


def test_a_job_that_this_machine_did_not_run_is_never_replayed(site, tmp_path):
    mark = tmp_path / "ran"
    stranger = Sandbox(tmp_path / "stranger", tmp_path / "another cache")
    typed_cell(stranger, "a", 1.0, before=f"open({str(mark)!r}, 'w')")
    stranger.build()
    mark.unlink()
    shutil.copytree(stranger.root / "results", site.root / "results")
    typed_cell(site, "a", 2.0)
    site.build()
    found = gate(site, stranger.root / "results", status=2)
    assert (mark.exists(), matches(site), found["counts"]) == (False, [], {"inconclusive": 1})
    assert "run `site-builder diff REV`" in site.run("compare", status=2)


def test_an_implementation_that_is_renamed_plays_its_former_self(site):
    for name, p50 in (("plain", 1.0), ("fused", 2.0)):
        site.page("a", writes_records(record(name, p50=p50)))
        site.build()
    (row,) = gate(site, status=1)["rows"]
    assert (row["impl"], row["change"]["ratio"]) == ("fused", pytest.approx(2.0))
    assert site.build() == [] and len(matches(site)) == 2


@pytest.mark.parametrize("fault", ["on one workload", "in the match"])
def test_a_fix_plays_the_last_version_that_was_right_throughout(site, tmp_path, fault):
    def write(p50, status="passed", before=""):
        rows = record(p50=p50), record(workload="large", p50=p50, status=status)
        site.page("a", f"{before}\n{writes_records(*rows)}")

    write(1.0)
    site.build()
    if fault == "in the match":
        write(3.0, before=f"open({str(tmp_path / 'ran')!r}, 'x')")
    else:
        write(3.0, "wrong")
    site.build(status=1)
    write(2.0)
    site.build()
    ratios = [row["change"]["ratio"] for row in gate(site, status=1)["rows"]]
    assert ratios == pytest.approx([2.0] * 3)


def test_a_rerun_plays_an_edit_again_if_its_match_left_the_gate_in_doubt(site):
    typed_cell(site, "a", 1.0)
    site.build()
    typed_cell(site, "a", 1.001)
    site.build()
    (match,) = matches(site)
    site.match_files()[0].unlink()
    noisy = [(replace(match.launches[0][0], rounds=({0: ms, 1: 1.0},)),) for ms in (0.5, 1, 2)]
    site.store.add_match(replace(match, launches=tuple(noisy)))
    site.build()
    assert gate(site, status=2)["rows"][0]["doubt"] == "noisy"
    site.build("--rerun")
    assert gate(site, status=0)["counts"] == {"same": 1}


def test_a_previous_version_plays_with_the_inputs_that_it_had(site):
    code = "open('r.jsonl', 'w').write(open('row.json').read())"
    site.page("a", code, inputs=["row.json"])
    for p50 in (1.0, 0.5):
        text = f'{{"impl": "a", "wl": {{"name": "w"}}, "ok": true, "lat_ms": {{"p50": {p50}}}}}'
        site.write("cells/row.json", text)
        site.build()
    (row,) = gate(site, status=0)["rows"]
    assert (row["verdict"], row["change"]["ratio"]) == ("faster", pytest.approx(0.5))
