"""Which cells get the builder's harness."""

import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, row, writes_records

WHERE = "import kernels_benchmark_tools as k; print(k.__file__)"
NAME = "kernels-benchmark-tools"
OLD_HEADER = f'[tool.uv.sources]\n{NAME} = {{ path = "../tools", editable = true }}'


def harnesses(site, slug):
    """Whether each is the builder's."""
    return [bool(source.protocol) for source in site.last(slug).job.local_sources]


def test_a_cell_gets_it_by_importing_it_and_naming_it_changes_nothing(site):
    site.write("cells/_shared.py", "from kernels_benchmark_tools import Operation")
    site.page("direct", WHERE)
    site.page("through", "import _shared")
    site.page("without", "print('kernels_benchmark_tools')")
    site.build("--system-env")
    assert site.file("direct") == "<env>/kernels_benchmark_tools/__init__.py\n"
    assert (harnesses(site, "through"), harnesses(site, "without")) == ([True], [])
    site.page("direct", WHERE, [NAME])
    assert site.build("--system-env") == []


def test_a_module_of_that_name_beside_the_cell_is_the_cells_own(site):
    site.write("cells/kernels_benchmark_tools.py", "")
    site.page("a", WHERE)
    site.build()
    assert harnesses(site, "a") == []


def test_an_old_copy_runs_with_one_warning_and_can_be_deleted(site):
    site.write("tools/pyproject.toml", (REPOSITORY / "tools/pyproject.toml").read_text())
    site.write("tools/lint.py", "")
    files = [f"tools/kernels_benchmark_tools/{name}.py" for name in ("__init__", "core")]
    for name in files:
        site.write(name, "")
    for slug in "ab":
        site.page(slug, WHERE, [NAME], OLD_HEADER)
    site.build("--system-env")
    assert site.said.count("old copy of the harness") == 1
    assert "delete tools/kernels_benchmark_tools and tools/pyproject.toml" in site.said
    assert harnesses(site, "a") == [False]
    for name in (*files, "tools/pyproject.toml"):
        (site.root / name).unlink()
    assert sorted(site.build("--system-env")) == ["a", "b"]
    assert "old copy" not in site.said
    assert harnesses(site, "a") == [True]


def test_a_version_that_ran_with_a_deleted_copy_plays_with_the_builders(site, tmp_path):
    site.package("tools", "kernels_benchmark_tools", "")
    log = tmp_path / "harnesses"
    code = f"{WHERE}; print(hasattr(k, 'sweep'), file=open({str(log)!r}, 'a'))"
    site.page("a", f"{code}\n{writes_records(row())}", [NAME], OLD_HEADER)
    site.build()
    shutil.rmtree(site.root / "tools")
    site.build()
    (match,) = site.store.load_matches()[0]
    assert ([each.role for each in match.contenders], match.dropouts) == (
        ["current", "previous"],
        (),
    )
    first, *later = log.read_text().split()
    assert (first, set(later)) == ("False", {"True"})


def test_a_copy_of_todays_harness_is_no_old_one(site):
    (site.root / "tools").symlink_to(REPOSITORY / "tools")
    site.page("a", WHERE, [NAME], OLD_HEADER)
    site.build("--system-env")
    assert harnesses(site, "a") == [False]
    assert "old copy" not in site.said


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("import kernels_benchmark_tools.core.visuals", "_ops/<operation>.html"),
        ("__import__('kernels_benchmark' + '_tools')", "Import it in the cell's own code"),
    ],
)
def test_a_failed_import_gets_a_remedy(site, code, hint):
    site.page("a", code)
    site.build(*["--system-env"] * ("core" in code), status=1)
    assert hint in site.said


def test_without_torch_it_can_be_imported_and_says_what_it_lacks():
    code = "import kernels_benchmark_tools as k; print(k.sweep.__name__); k.run_benchmark"
    command = [sys.executable, "-S", "-c", code]
    done = subprocess.run(command, cwd=REPOSITORY / "tools", capture_output=True, text=True)
    assert done.stdout == "sweep\n"
    assert "'torch', which `run_benchmark` needs. Add torch" in done.stderr
