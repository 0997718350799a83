"""`site-builder bisect`, in real repositories."""

import json
import re

import pytest

from tests.factories import record
from tests.revisions.history import PAGE


def commits(repo, *times):
    """A time, `wrong`, or `broken` for one that does not build. Each is a job of its own."""
    made = [repo.site.git("rev-parse", "HEAD")]
    for time in times:
        build = "raise SyntaxError" if time == "broken" else f"# After {made[-1]}"
        repo.site.write("src/build.txt", build)
        if time != "broken":
            repo.measure(1.0, status="wrong") if time == "wrong" else repo.measure(time)
        made.append(repo.commit(f"Takes {time}"))
    return made


def bisect(repo, made, status=0):
    return repo.json("bisect", f"{made[0]}..{made[-1]}", PAGE, status=status)


def test_a_fault_that_only_a_match_shows_is_found_by_matches(repo, tmp_path):
    made = commits(repo, 1.0)
    for number in range(3):
        repo.site.write("src/build.txt", f"open({str(tmp_path / f'ran{number}')!r}, 'x')")
        made.append(repo.commit("Crashes in a match"))
    found = bisect(repo, made)
    assert (found["outcome"], found["commit"]) == ("wrong", made[2])


def test_the_first_slower_commit_is_found_past_a_broken_one_and_found_again_from_the_store(repo):
    made = commits(repo, 1.0, 1.0, 1.0, "broken", 1.0, 1.05, 1.05, 1.05)
    before = repo.state()
    found = bisect(repo, made)
    assert (found["outcome"], found["commit"], found["parent"]) == ("slower", made[6], made[5])
    assert (found["spread"], found["skipped"]) == (False, [])
    assert found["ratio"]["value"] == pytest.approx(1.05, rel=1e-3)
    assert found["probes"][0] | {"note": ""} == {
        "commit": made[4],
        "state": "skipped",
        "ratio": None,
        "note": "",
    }
    assert "7 commits left to search" in repo.said
    assert repo.state() == before
    assert bisect(repo, made) == found
    assert "played" not in repo.said
    said = repo.site.run("bisect", f"{made[0]}..{made[-1]}", PAGE)
    assert "(Takes 1.05) is the first commit that is slower." in said
    assert "Failed" not in said
    assert f"{made[6][:7]} (Takes 1.05) is the first" in repo.site.run(
        "bisect", f"{made[0]}..", PAGE
    )


def test_the_search_plays_only_the_pass_that_slowed_and_names_it(repo):
    made = []
    for number, backward in enumerate((1.0, 1.0, 1.0, 1.05, 1.05)):
        records = (record(), record(p50=backward, **{"pass": "backward"}))
        repo.site.write("src/kernel.json", "".join(f"{json.dumps(each)}\n" for each in records))
        repo.site.write("src/build.txt", f"# {number}")
        made.append(repo.commit("Edit"))
    found = bisect(repo, made)
    assert found["commit"] == made[3]
    assert "slowed most: small of activation, backward pass." in found["summary"]
    played = re.findall(r"played +match of activation, (\w+) pass", repo.said)
    assert (played.count("forward"), played.count("backward")) == (2, 4)


def test_a_broken_commit_just_before_the_answer_is_named(repo):
    made = commits(repo, "broken", 1.2)
    found = bisect(repo, made)
    assert (found["commit"], found["skipped"]) == (made[2], [made[1]])
    assert "The cause may also lie in" in found["summary"]


@pytest.mark.parametrize("fault", ["wrong", "broken"])
def test_the_first_commit_with_the_bad_ends_fault_is_found(repo, fault):
    other = {"wrong": "broken", "broken": "wrong"}[fault]
    made = commits(repo, 1.0, 1.0, other, 1.0, fault, fault)
    found = bisect(repo, made)
    assert (found["outcome"], found["commit"]) == ("wrong", made[5])


def test_a_slowdown_in_small_steps_is_blamed_on_no_commit(repo):
    found = bisect(repo, commits(repo, 1.015, 1.03, 1.045, 1.06), status=1)
    assert (found["outcome"], found["commit"], found["spread"]) == ("spread", None, True)


def test_drift_does_not_hide_a_large_step_that_follows_it(repo):
    made = commits(repo, 1.015, 1.03, 1.03, 2.0, 2.0)
    assert bisect(repo, made)["commit"] == made[4]


def test_one_fault_with_other_figures_is_found_in_a_folder_with_a_failing_page(repo, site):
    site.page("op/always_fails", "raise SystemExit(1)")
    made = [repo.commit("Fails")]
    for error in (0, 0.11, 0.12, 0.13):
        site.write("src/build.txt", f"assert not {error}, 'off by {error}'")
        made.append(repo.commit(f"Off by {error}"))
    assert repo.json("bisect", f"{made[0]}..", "op")["commit"] == made[2]


def test_a_commit_with_a_pointer_for_a_file_is_stepped_over(repo, site):
    made = commits(repo)
    site.write("src/kernel.json", "version https://git-lfs.github.com/spec/v1\n")
    repo.commit("A pointer")
    made += commits(repo, 1.2)
    found = bisect(repo, made)
    assert (found["commit"], found["skipped"]) == (made[2], [made[1]])


def test_of_two_slowdowns_the_first_is_named_though_it_is_the_smaller(repo):
    made = commits(repo, 1.05, 1.05, 1.5)
    found = bisect(repo, made)
    assert (found["commit"], found["spread"]) == (made[1], True)
    assert f"bisect {made[1][:7]}..{made[3][:7]}" in found["summary"]


def test_the_search_goes_on_into_a_merged_branch(repo, site):
    site.git("checkout", "-b", "branch")
    made = commits(repo, 1.0, 1.1, 1.1)
    site.git("checkout", "main")
    site.write("README.md", "Words")
    repo.commit("Words")
    site.git("merge", "--no-ff", "branch")
    merge = site.git("rev-parse", "HEAD")
    found = bisect(repo, [made[0], merge])
    assert (found["commit"], found["merge"]) == (made[2], merge)


def test_ends_that_do_not_differ_or_cannot_be_used(repo, site):
    made = commits(repo, 1.01, "broken", 1.3)
    found = bisect(repo, made[:2], status=1)
    assert (found["outcome"], found["commit"], found["probes"]) == ("no difference", None, [])
    repo.measure(3.0, op_digest="sha256:" + "1" * 64)
    repo.commit("Another definition")
    for revisions, words in [
        ("HEAD~..HEAD", "not known whether the two ends differ"),
        ("HEAD", "Write GOOD..BAD"),
        ("HEAD..HEAD~3", "with the older commit first"),
        ("HEAD~2..HEAD", "no good commit to start from"),
    ]:
        assert words in site.run("bisect", revisions, PAGE, status=2)
