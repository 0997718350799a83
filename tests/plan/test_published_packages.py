"""`publish`: a path dependency that readers may see and rerun."""

import pytest

from tests.factories import record
from tests.support import Sandbox, writes_records

CODE = f"def measure(): {writes_records(record(p50=1.0))}"
CALL = "import kernels; kernels.measure()"


def source(path):
    return f'[tool.uv.sources]\nkernels = {{ path = "../{path}" }}'


@pytest.mark.parametrize("folder", [".", "lib", "../beside"])
def test_a_published_package_is_shown_and_reproduced_and_its_prose_reruns_nothing(
    site, tmp_path, folder
):
    site.package(folder, "kernels", CODE)
    site.write(f"{folder}/README.md", "First")
    site.page("a", CALL, ["kernels"], source(folder))
    site.build()
    assert site.mentions("def measure") == []
    site.page("a", CALL, ["kernels"], source(folder), publish=["Kernels"])
    assert site.status()["a"] == ("stale", "`publish` changed")
    assert site.build() == ["a"]
    assert site.last("a").job.settings.publish == ("Kernels",)
    assert "src/kernels/__init__.py" in (site.output / "a.html").read_text()
    site.write(f"{folder}/README.md", "Second")
    assert site.build() == []
    reader = Sandbox(tmp_path / "reader", tmp_path / "reader-cache")
    said = reader.run("reproduce", site.output / "a.html", "--yes")
    assert "kernels (3 files)" in said
    assert reader.last("a").outcome == "passed"
    site.page("a", CALL, ["kernels"], source(folder))
    site.build()
    assert not site.mentions("def measure")


@pytest.mark.parametrize("needs", [[], ["missing.py"]])
def test_a_file_that_another_cell_keeps_private_is_never_stored(site, needs):
    site.package(".", "kernels", CODE)
    site.write("data/weights.txt", "confidential")
    site.page("a", CALL, ["kernels"], source("."), publish=["kernels"])
    site.page("b", "pass", private=["../data/weights.txt"], needs=needs)
    site.build(status=len(needs))
    assert site.mentions("def measure") != []
    assert site.mentions("confidential") == []


def test_a_published_file_that_becomes_private_and_ignored_leaves_the_site(site):
    site.package(".", "kernels", CODE)
    site.write("data/weights.txt", "confidential")
    site.page("a", CALL, ["kernels"], source("."), publish=["kernels"])
    site.build()
    assert site.mentions("confidential")
    site.write(".gitignore", "data/\n")
    site.page("a", CALL, ["kernels"], source("."), publish="kernels", private="../data/weights.txt")
    site.build()
    assert not site.mentions("confidential")


def test_a_link_publishes_nothing_that_is_hidden_or_elsewhere(site):
    site.package("lib", "kernels", CODE)
    site.write("lib/.gitignore", "ignored.txt\n")
    site.write("lib/open.txt", "harmless")
    targets = ("lib/.env", "lib/ignored.txt", "../elsewhere/file.txt", "lib/open.txt")
    for number, target in enumerate(targets):
        if not (site.root / target).exists():
            site.write(target, f"confidential {number}")
        (site.root / f"lib/link{number}.txt").symlink_to(site.root / target)
    (site.root / "lib/folder").symlink_to(site.root / "../elsewhere")
    site.page("a", CALL, ["kernels"], source("lib"), publish=["kernels"])
    site.build()
    assert site.mentions("confidential") == []
    assert not site.last("a").job.files()["lib/link3.txt"].private


def test_a_fork_that_overrides_a_published_package_stays_private(site):
    site.package("lib", "kernels", CODE)
    site.package("fork", "kernels", f"{CODE}\n# confidential")
    site.page("a", CALL, ["kernels"], source("lib"), publish=["kernels"])
    assert site.build("--override", "kernels @ ./fork") == ["a"]
    assert site.mentions("confidential") == []


def test_a_private_package_inside_a_published_one_is_not_stored_until_it_is_published(site):
    site.package(".", "kernels", CODE)
    site.package("inner", "inner", "VERSION = 'confidential'")
    site.page("a", CALL, ["kernels"], source("."), publish=["kernels"])
    site.page("b", "pass", ["inner"], '[tool.uv.sources]\ninner = { path = "../inner" }')
    site.build()
    assert "cells/a.py: It publishes ./inner/pyproject.toml, but cells/b.py keeps" in site.said
    assert not site.mentions("confidential")
    header = '[tool.uv.sources]\ninner = { path = "../inner" }'
    site.page("b", "pass", ["inner"], header, publish=["inner"])
    assert site.build() == ["b"]
    assert all(site.store.has_input(file.digest) for file in site.last("a").job.files().values())


@pytest.mark.parametrize(
    ("name", "remedy"), [("kernel", "Did you mean `kernels`?"), ("..", "Name a package that has")]
)
def test_publishing_what_is_no_path_dependency_is_an_error(site, name, remedy):
    site.package("lib", "kernels", CODE)
    site.page("a", CALL, ["kernels"], source("lib"), publish=[name])
    assert site.build(status=1) == []
    assert f"`{name}` in `publish` is no path dependency. {remedy}" in site.said


@pytest.mark.parametrize("listed", [{"inputs": ["../lib"]}, {"publish": ["kernels"]}])
def test_an_edit_to_a_public_package_is_named_once_by_its_file(site, listed):
    for p50 in (1.0, 1.1):
        site.package("lib", "kernels", f"def measure(): {writes_records(record(p50=p50))}")
        site.page("a", CALL, ["kernels"], source("lib"), **listed)
        site.build()
    assert "Since then: lib/src/kernels/__init__.py changed\n" in site.run("compare", status=1)
