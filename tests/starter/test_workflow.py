"""GitHub is simulated: the workflow's own shell steps run against a git remote in a folder."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from site_builder.commands.init import GATE_WORKFLOW, WORKFLOW
from tests.revisions.history import History
from tests.support import REPOSITORY, Sandbox, row, writes_records


@pytest.fixture
def workflow(site):
    site.run("init")
    return (site.root / WORKFLOW).read_text()


def with_matrix(workflow):
    """The workflow, changed as the manual says."""
    manual = (REPOSITORY / "docs/machines.md").read_text()
    job, merge = map(YAML(typ="safe").load, re.findall(r"(?s)```yaml\n(.*?)```", manual))
    document = YAML(typ="safe").load(workflow)
    build = document["jobs"]["build"]
    assert [step["name"] for step in build["steps"][5:7]] == ["Build", "Keep the marks"]
    job["measure"]["steps"][:0] = build["steps"][:5]
    job["measure"]["steps"].append(build["steps"].pop(6))
    build["steps"][5:6] = merge
    build |= {"needs": "measure", "if": "${{ !cancelled() }}"}
    document["jobs"] |= job
    return json.dumps(document, indent=1)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
@pytest.mark.parametrize("change", [str, with_matrix])
def test_the_workflow_passes_actionlint(workflow, change):
    done = subprocess.run(
        ["actionlint", "-"], input=change(workflow), capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("name", [WORKFLOW, GATE_WORKFLOW])
def test_submodules_and_lfs_come_in_and_dot_folders_go_out(site, workflow, name):
    job, *_ = YAML(typ="safe").load((site.root / name).read_text())["jobs"].values()
    checkout, upload = job["steps"][0]["with"], job["steps"][-1]["with"]
    assert (checkout["submodules"], checkout["lfs"]) == ("recursive", True)
    assert upload["include-hidden-files"] is True


class Runner(Sandbox):
    """A fresh checkout, as each job has."""

    def __init__(self, site, name, workflow):
        super().__init__(site.root.parent / name, site.env["SITE_BUILDER_CACHE_DIR"])
        self.git("clone", "--depth=1", (site.root.parent / "origin").as_uri(), ".")
        self.program("site-builder", f'exec "{sys.executable}" -m site_builder "$@"')
        document = YAML(typ="safe").load(workflow)
        self.env |= document["env"] | {"GITHUB_SHA": "abc"}
        self._steps = {step.get("name"): step for step in document["jobs"]["build"]["steps"]}

    def cached(self, name):
        """The folders, below the home folder, that a step of GitHub's cache names."""
        return [path.removeprefix("~/") for path in self._steps[name]["with"]["path"].split()]

    def step(self, name, status=0, **variables):
        step = self._steps[name]
        done = subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            cwd=self.root / step.get("working-directory", ""),
            env=self.env | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stdout


WRITES_FILES = r"""
import os
open("out.txt", "wb").write(b"a\r\nb")
os.mkdir(".kept")
open(".kept/.gitignore", "w").write("*")
"""


@pytest.fixture
def runner(site, workflow):
    shutil.rmtree(site.root / "cells")
    site.page("steady", WRITES_FILES, outputs=["out.txt", ".kept/.gitignore"])
    site.page("failing", "raise SystemExit(3)")
    site.git("init", "-b", "main")
    site.git("add", ".")
    site.git("commit", "-m", "Start")
    site.git("clone", "--bare", ".", "../origin")
    return lambda name: Runner(site, name, workflow)


def test_results_are_kept_between_builds_and_no_build_loses_another_s(runner):
    first = runner("first")
    first.step("Restore the results")
    assert "2 ran, 1 failed" in first.step("Build", status=1)
    first.step("Keep the results")
    assert not first.last("steady").commit.dirty
    later = [runner("second"), runner("third")]
    for job in later:
        job.step("Restore the results")
        job.step("Keep the results")
        assert "1 ran, 1 current" in job.step("Build", status=1)
    for job in later:
        job.step("Keep the results")
    last = runner("last")
    last.step("Restore the results")
    assert [len(last.runs(page)) for page in ("steady", "failing")] == [1, 3]


def test_a_later_job_plays_an_edit_against_the_version_of_an_earlier_one(runner, tmp_path):
    kept = tmp_path / "kept by GitHub"
    kept.mkdir()
    for name, ms in (("first", 1), ("second", 4)):
        job, home = runner(name), tmp_path / f"{name}-home"
        job.env["UV_CACHE_DIR"] = str(tmp_path / "uv")
        for variable in ("SITE_BUILDER_CACHE_DIR", "XDG_CACHE_HOME"):
            job.env.pop(variable, None)
        job.page("sum", writes_records(row(p50=ms)))
        job.step("Restore the results")
        for path in job.cached("Restore the marks"):
            shutil.copytree(kept, home / path)
        job.step("Build", status=1, HOME=str(home))
        for path in job.cached("Keep the marks"):
            shutil.copytree(home / path, kept, dirs_exist_ok=True)
        job.step("Keep the results")
    last = runner("last")
    last.step("Restore the results")
    (match,), _ = last.store.load_matches()
    assert [contender.role for contender in match.contenders] == ["current", "previous"]


@pytest.mark.parametrize("source", ["", "site-builder"])
def test_the_workflow_never_installs_the_builder_by_name(runner, source):
    job = runner("job")
    job.program("uv", "exit 99")
    assert "SITE_BUILDER_SOURCE" in job.step("Install site-builder", status=1, SOURCE=source)


@pytest.fixture
def gate_workflow(site):
    site.run("init")
    return (site.root / GATE_WORKFLOW).read_text()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflow_for_pull_requests_passes_actionlint(gate_workflow):
    test_the_workflow_passes_actionlint(gate_workflow, str)


def test_a_pull_request_gets_no_token_that_can_write(gate_workflow):
    document = YAML(typ="safe").load(gate_workflow)
    (job,) = document["jobs"].values()
    assert (document["on"], document["permissions"]) == ("pull_request", {"contents": "read"})
    assert "permissions" not in job
    assert job["steps"][0]["with"]["persist-credentials"] is False
    assert "secrets." not in gate_workflow


def test_a_slower_pull_request_fails_with_a_summary_and_pages(site, gate_workflow, tmp_path):
    repo = History(site)
    for subject, p50, checkout in [("Base", 1.0, "main"), ("Main moves", 2.0, "HEAD~")]:
        repo.measure(p50)
        base = repo.commit(subject)
        site.git("checkout", checkout)
    repo.measure(1.1)
    repo.commit("The pull request")
    site.program("site-builder", f'exec "{sys.executable}" -m site_builder "$@"')
    steps = YAML(typ="safe").load(gate_workflow)["jobs"]["diff"]["steps"]
    summary = tmp_path / "summary"
    variables = {"BASE": base, "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}
    command = ["bash", "-e", "-c", steps[-2]["run"]]
    done = subprocess.run(command, cwd=site.root, env=site.env | variables, capture_output=True)
    assert done.returncode == 1, done.stderr
    assert summary.read_text().startswith("**Failed: 1 regression")
    assert "+10.0%" in summary.read_text()
    pages = steps[-1]["with"]["path"].replace("${{ runner.temp }}", ".")
    assert list((tmp_path / pages).glob("_matches/*.html"))
