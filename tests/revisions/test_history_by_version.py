"""An operation's page lists its steps, and each leads to its match and its diff."""

import json

from tests.revisions.history import PAGE, READS_ITS_TIME


def test_a_step_names_its_commits_and_its_ratio_and_links_to_its_diff(site, repo):
    site.git("remote", "add", "origin", "https://git.example/team/kernels")
    site.write(".gitignore", "/results\n/output\n")
    site.write("cells/op/key.txt", "first secret")
    site.page(PAGE, READS_ITS_TIME, private=["key.txt"])
    first = repo.commit("Ignore")
    site.build()
    site.build("--rerun")
    repo.measure(1.25)
    site.write("src/build.txt", "# <b>unrolled</b>")
    second = repo.commit("Unroll")
    site.build("--rounds", "2")
    (step,) = json.loads((site.output / "_ops/activation.json").read_text())["steps"]
    assert (step["commits"], step["verdict"]) == ([first, second], "slower")
    history = site.html("_ops/activation").partition('id="history"')[2]
    for part in (
        f"commit/{first}",
        f"commit/{second}",
        "+25.0% in time",
        f"_matches/{step['match']}.html",
        f"_runs/{step['run']}.html#changes",
    ):
        assert part in history
    changes = site.html(f"_runs/{step['run']}").partition('id="changes"')[2]
    assert "+# &lt;b&gt;unrolled&lt;/b&gt;" in changes
    assert f"https://git.example/team/kernels/compare/{first}...{second}" in changes
    site.write("cells/op/key.txt", "second secret")
    site.build()
    assert "They have not met in a match" in site.html("_ops/activation")
    changes = site.html(f"_runs/{site.last(PAGE).id}").partition('id="changes"')[2]
    assert "changed (private)" in changes
    assert "/compare/" not in changes
    assert site.mentions("first secret") == site.mentions("second secret") == []
