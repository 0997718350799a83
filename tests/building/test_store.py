import json
import os
import shutil
import uuid
from pathlib import Path

from site_builder.store import runs
from tests.factories import Results, record
from tests.support import Sandbox, make_wheel, writes_records


def test_damaged_and_newer_runs_are_named_passed_over_and_never_deleted(site):
    for name in "abcd":
        site.page(name, "open('input.txt')")
    site.write("cells/input.txt", "x")
    site.build()
    a, b, c, d = (site.store.folder(run.id) for run in site.runs())
    (a / "run.json").write_text("{")
    (b / "stdout.txt").unlink()
    (c / "script.py").write_text((c / "script.py").read_text().upper())
    (d / "run.json").write_text(json.dumps({"format": 99}))
    assert site.build() == list("abcd")
    for folder, words in (
        (a, "damaged"),
        (b, "cannot be read"),
        (c, "was changed"),
        (d, "Upgrade"),
    ):
        assert any(folder.name in line and words in line for line in site.said.splitlines())
    site.run("prune", "--keep", 1)
    assert all(folder.exists() for folder in (a, b, c, d))


def test_merging_two_stores_is_a_copy_and_the_same_store_gives_the_same_bytes(site, tmp_path):
    other = Sandbox(tmp_path / "elsewhere/project", tmp_path / "other-cache")
    for box, page in ((site, "a"), (other, "b")):
        box.page("a")
        box.page("b")
        box.build(page)
    shutil.copytree(other.root / "results", site.root / "results", dirs_exist_ok=True)
    shutil.copytree(site.root / "results", other.root / "results", dirs_exist_ok=True)
    assert site.build() == other.build() == []

    def contents(box):
        return {
            p.relative_to(box.output): p.read_bytes() for p in box.output.rglob("*") if p.is_file()
        }

    assert contents(site) == contents(other)


def test_prune_keeps_the_latest_runs_on_every_machine_and_has_a_dry_run(site):
    site.page("a", "open('input.txt')")
    site.page("deleted")
    site.cards("Far GPU")
    for version in "1234":
        site.write("cells/input.txt", version)
        site.build()
        site.program("nvidia-smi", "exit 1")
    (site.root / "cells/deleted.py").unlink()
    far, *_, near = site.runs("a")
    before = site.runs()
    assert "Would remove 2 runs, 2 inputs" in site.run("prune", "--keep", 1, "--dry-run")
    assert site.runs() == before
    site.run("prune", "--keep", 1)
    assert site.runs("a") == [far, near]
    assert len(site.runs("deleted")) == 2
    assert sorted(path.read_text() for path in (site.root / "results/inputs").iterdir()) == [
        "1",
        "4",
    ]
    assert site.build() == []


def test_prune_removes_only_environments_that_no_project_uses(tmp_path):
    ours, theirs = (Sandbox(tmp_path / name, tmp_path / "cache") for name in ("ours", "theirs"))
    header = f'[tool.uv]\nno-index = true\nfind-links = ["{tmp_path}/wheels"]'
    for box, version in ((theirs, "1"), (ours, "2"), (ours, "3")):
        make_wheel(tmp_path / "wheels", "widget", version)
        box.page("a", dependencies=[f"widget=={version}"], header=header)
        box.build()
    ours.run("prune")
    left = Path(tmp_path / "cache").rglob("widget-*.dist-info")
    assert sorted(path.stem for path in left) == ["widget-1", "widget-3"]


def test_other_peoples_files_in_the_cache_and_the_store_stay(tmp_path):
    site = Sandbox(tmp_path / "project", tmp_path / "shared")
    names = (
        "../shared/scratch/thesis/1.tex",
        "../shared/environments/my-env/x",
        "results/inputs/x",
    )
    theirs = [site.write(name, "mine") for name in names]
    left = site.write("../shared/scratch/0123456789ab/project/a.py", "")
    site.page("a")
    site.build()
    site.run("prune")
    assert all(path.exists() for path in theirs)
    assert not left.exists()


def test_a_store_that_cannot_take_the_inputs_is_found_out_before_the_cell_runs(site, tmp_path):
    site.write("cells/input.txt", "x")
    site.write("results/inputs", "in the way")
    site.page("a", f"open('input.txt'); open({str(tmp_path / 'ran')!r}, 'w')")
    site.build(status=2)
    assert not (tmp_path / "ran").exists()


def test_two_cells_may_publish_a_stores_first_runs_at_once(tmp_path, monkeypatch):
    one, other, write = Results(tmp_path), Results(tmp_path), runs.write_atomically

    def overtaken(path, content):
        monkeypatch.undo()
        other.add("b")
        write(path, content)

    monkeypatch.setattr(runs, "write_atomically", overtaken)
    one.add("a")
    assert sorted(run.page for run in one.store.load()[0]) == ["a", "b"]


def test_a_truncated_input_is_repaired_or_else_said(site):
    site.page("a", "open('input.txt')\n" + writes_records(record()))
    site.write("cells/input.txt", "the first version")
    site.build()
    first, (stored,) = site.last("a"), (site.root / "results/inputs").iterdir()
    stored.write_text("the f")
    assert site.build() == []
    assert stored.read_text() == "the first version"
    site.write("cells/input.txt", "the second version")
    site.build("--no-match")

    def evidence():
        return json.loads((site.output / f"_runs/{first.id}.json").read_text())["evidence"]

    assert evidence() == "reproducible"
    stored.write_text("the f")
    site.build("--no-match")
    assert f"inputs/{stored.name}: This input is damaged" in site.said
    assert evidence() == "reported"


def test_a_truncated_file_in_an_environment_is_repaired(tmp_path):
    site = Sandbox(tmp_path / "project", tmp_path / "cache")
    make_wheel(tmp_path / "wheels", "demo", "1", "WHOLE = True\n")
    site.package("local", "local", "A = 1\nWHOLE = True\n")
    header = f'[tool.uv]\nfind-links = ["{tmp_path}/wheels"]\nsources.local.path = "../local"'
    site.page(
        "a", "import demo, local\nassert demo.WHOLE and local.WHOLE", ["demo", "local"], header
    )
    site.build()
    for name in ("site-packages/demo.py", "local/__init__.py"):
        (path,) = (tmp_path / "cache/environments").glob(f"**/{name}")
        os.truncate(path, 5)
        assert site.build("--rerun") == ["a"]


def test_an_edit_to_an_installed_local_package_is_never_run(tmp_path):
    site = Sandbox(tmp_path / "project", tmp_path / "cache")
    # uv links equal files to one copy in its cache, so this text must be no other test's.
    code = f"TILE = 1  # {uuid.uuid4()}\n"
    site.package("local", "local", code)
    header = '[tool.uv]\nsources.local.path = "../local"'
    site.page("a", "import local\nprint(local.TILE)", ["local"], header)
    site.build()
    (installed,) = (tmp_path / "cache/environments").glob("**/local/__init__.py")
    installed.write_text(code.replace("TILE = 1", "TILE = 2"))

    site.build("--rerun")
    assert site.file("a", "stdout.txt") == "1\n"

    site.write("local/src/local/other.py", "")
    assert site.build() == ["a"]
    assert site.file("a", "stdout.txt") == "1\n"


def test_a_local_package_with_wrong_digests_of_its_own_is_installed_once(tmp_path):
    site = Sandbox(tmp_path / "project", tmp_path / "cache")
    site.write(
        "local/pyproject.toml",
        '[project]\nname = "local"\nversion = "1"\n'
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    )
    files = {
        "local.py": "A = 1\n",
        "local-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: local\nVersion: 1\n",
        "local-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }
    listed = "".join(f"{name},sha256=AAAA,{len(text)}\n" for name, text in files.items())
    files["local-1.dist-info/RECORD"] = listed + "local-1.dist-info/RECORD,,\n"
    site.write(
        "local/backend.py",
        f"""\
import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(folder + "/local-1-py3-none-any.whl", "w") as wheel:
        for name, text in {files!r}.items():
            wheel.writestr(name, text)
    return "local-1-py3-none-any.whl"
""",
    )
    site.page("a", "import local", ["local"], '[tool.uv]\nsources.local.path = "../local"')
    site.build()
    assert "installing local packages" in site.said
    site.build("--rerun")
    assert "installing" not in site.said
