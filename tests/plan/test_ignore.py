"""What git ignores, in each kind of checkout."""

import shutil

import pytest

from site_builder.errors import UsageError
from site_builder.support.ignore import GitIgnore


def ignored(root, *names):
    gitignore = GitIgnore(root)
    return [name for name in names if gitignore.ignores(root / name)]


def commit(site, cwd=None):
    site.git("init", "-q", cwd=cwd)
    site.git("add", "-A", cwd=cwd)
    site.git("commit", "-qm", "All", "--allow-empty", cwd=cwd)


@pytest.mark.parametrize("kind", ["repository", "folder", "copied worktree", "ignored folder"])
def test_rules_hold_with_or_without_a_repository(site, kind):
    site.write(".gitignore", "\ufeff*.key\r\n!open.key\r\nout/\r\n:odd\r\n")
    site.write("sub/.gitignore", "/here\n")
    if kind == "repository":
        commit(site)
    elif kind == "copied worktree":
        site.write(".git", "gitdir: /gone/worktrees/x\n")
    elif kind == "ignored folder":
        site.write("../.gitignore", "*\n")
        site.git("init", "-q", cwd=site.root.parent)
    hidden = ["a.key", "sub/new\nline é.key", "out/deep/x", "sub/here", ":odd"]
    assert ignored(site.root, *hidden, "open.key", "here", "sub/a.py", "*") == hidden


def test_a_tracked_file_is_not_ignored_but_its_neighbours_are(site):
    site.write(".gitignore", "gen/\n")
    site.write("gen/kernel.py", "")
    commit(site)
    site.git("add", "-f", "gen/kernel.py")
    assert ignored(site.root, "gen", "gen/kernel.py", "gen/a.py", "gen/*") == ["gen/a.py", "gen/*"]


def test_a_linked_worktree_has_its_repositorys_and_the_users_excludes(site, monkeypatch):
    commit(site)
    site.write(".git/info/exclude", "local.txt\n")
    rules = site.write("../excludes", "mine.txt\n")
    settings = site.write("../settings", f"[core]\nexcludesFile = {rules}\n")
    site.git("worktree", "add", "-q", "../linked")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_DIR", "/of/a/hook")
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    hidden = ["local.txt", "mine.txt"]
    assert ignored(site.root.parent / "linked", *hidden, "open.txt") == hidden


def test_a_submodule_has_rules_of_its_own(site):
    library = site.write("../library/.gitignore", "*.inner\n").parent
    commit(site, library)
    site.write(".gitignore", "*.outer\n")
    commit(site)
    site.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "lib")
    site.write(".git/modules/lib/info/exclude", "local\n")
    hidden = ["a.outer", "lib/a.inner", "lib/local"]
    assert ignored(site.root, *hidden, "a.inner", "lib/a.outer") == hidden


def test_files_beyond_a_link_are_judged_too(site):
    site.write(".gitignore", "*.key\n/hidden/\n")
    for name, target in {"near": "hidden/a", "far": "../elsewhere/a"}.items():
        (site.root / name).symlink_to(site.write(target, "").parent)
    commit(site)
    assert ignored(site.root, "near/a", "far/a.key", "far/a") == ["near/a", "far/a.key"]


def test_without_git_only_a_project_with_no_rules_is_built(site, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert not shutil.which("git") and not ignored(site.root, "a.key")
    site.write(".gitignore", "*.key\n")
    with pytest.raises(UsageError, match="Install git"):
        ignored(site.root, "a.key")


def test_a_file_that_was_added_by_force_is_part_of_its_package(site):
    site.write(".gitignore", "*.gen\n")
    site.package("lib", "lib", "")
    site.page("a", "import lib", ["lib"], '[tool.uv.sources]\nlib = { path = "../lib" }')
    site.write("lib/src/lib/table.gen", "one")
    site.write("lib/src/lib/scrap.gen", "")
    site.git("init", "-q")
    site.git("add", "-f", "lib/src/lib/table.gen")
    commit(site)
    site.build()
    assert [name for name in site.last("a").job.files() if ".gen" in name] == [
        "lib/src/lib/table.gen"
    ]
    assert "Running" not in site.run("diff", "HEAD")
    site.write("lib/src/lib/table.gen", "two")
    assert site.status()["a"][0] == "stale"
    assert "Running 1 cell" in site.call("diff", "HEAD").stdout
