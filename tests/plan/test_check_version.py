import json

from kernels_benchmark_tools.version import CHECK_VERSION
from tests.support import row, writes_records


def test_a_pass_under_an_older_check_is_checked_again_and_is_no_round_of_the_new_one(site):
    site.page("a", "import kernels_benchmark_tools\n" + writes_records(row()))
    site.page("unchecked", writes_records(row("other")))
    site.build("--no-match")
    path = site.store.folder(site.last("a").id) / "run.json"
    stored = json.loads(path.read_text())
    (harness,) = stored["job"]["local_sources"]

    def status_with(version):
        harness["check"] = version
        path.write_text(json.dumps(stored))
        return site.status()["a"]

    assert harness["check"] == CHECK_VERSION
    assert status_with(CHECK_VERSION + 1) == ("current", "")
    assert status_with(0) == ("stale", "it passed an older check")
    site.build("--no-run")
    assert "passed an older, weaker check" in site.html("a")
    assert site.build("--no-match") == ["a"]
    assert "weaker check" not in site.html("a")
    assert site.status("--rounds", "2")["a"] == ("stale", "round 2 of 2")
