"""What a cell reads beyond its job: variables, files, packages, compilers and the Hub."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from site_builder.support.uv import uv_program
from tests.support import Sandbox, make_wheel, row, wait_until, writes_records

CURRENT = ("current", "")
NEW_SHELL = {
    **dict.fromkeys(("TERM", "PWD", "OLDPWD", "SHLVL", "SSH_TTY", "GITHUB_RUN_ID"), "other"),
    **dict.fromkeys(("CI_JOB_ID", "BUILD_NUMBER", "SLURM_JOB_ID", "UNRELATED"), "other"),
}
READERS = {
    "BLOCK_SIZE": "os.environ.get('BLOCK_SIZE')",
    "by_getenv": "os.getenv('by_' + 'getenv')",
    "BY_TEST": "'by_test'.upper() in os.environ",
    "BY_BYTES": "os.environb.get(b'by_bytes'.upper())",
    "BY_LIBRARY": "import demo",
    "BY_CHILD": "subprocess.run([sys.executable, '-c', 'import os; os.getenv(\"B\"+\"Y_CHILD\")'])",
    "BY_COPY": "dict(os.environ).get('BY_COPY')",
    "TUNE_A": "[name for name in os.environ if name.startswith('TUNE_')]",
    "TILE1": "[name for name in os.environ if name.startswith('TILE')]",
    "KEY_DIMS": "os.getenv('KEY_DIMS')",
    "BY_SHELL": "os.system('echo $BY_SHELL >/dev/null')",
}


def reason(site, *arguments, **variables):
    """Why the page `a` would run with these variables."""
    usual, site.env = site.env, site.env | variables
    state, why = site.status(*arguments)["a"]
    site.env = usual
    return why if state == "stale" else None


def test_each_way_to_read_a_variable_counts_and_a_new_shell_does_not(site, tmp_path):
    make_wheel(tmp_path / "wheels", "demo", "1", "import os; os.getenv('BY_LIBRARY')")
    code = ["import os, shutil, subprocess, sys", *READERS.values()]
    code += ["os.environ.copy(), {**os.environ}, shutil.get_terminal_size(), os.getenv('TERM')"]
    site.page("a", "\n".join(code), ["demo"], f'[tool.uv]\nfind-links = ["{tmp_path}/wheels"]')
    site.page("other")
    site.env |= dict.fromkeys(NEW_SHELL, "first") | {"BLOCK_SIZE": "7654321"}
    site.env["KEY_DIMS"] = "64,128,256,512"
    site.build()
    assert reason(site, **NEW_SHELL, COLUMNS="7", LINES="7") is None
    names = sorted(READERS)
    for some in (names[:3], names[3:6], names[6:9], names[9:]):
        assert reason(site, **dict.fromkeys(some, "1")) == f"{', '.join(some)} changed"
    assert site.mentions("7654321") == site.mentions("UNRELATED") == []
    del site.env["BLOCK_SIZE"]
    assert site.build() == ["a"]


def test_a_terminals_or_a_jobs_variable_counts_where_the_cell_itself_asks_for_it(site):
    site.page("a", "import os\nflag = os.environ.get\nflag('CI'), os.getenv('COLUMNS')")
    site.build()
    assert reason(site, CI="", COLUMNS="4096") == "CI, COLUMNS changed"


def test_a_secret_leaves_no_hash_to_guess_from_and_its_renewal_reruns_nothing(site):
    site.page("a", "import os; os.environ['DB_PASSWORD'], os.environ['PIN']")
    site.env |= {"DB_PASSWORD": "hunter2hunter2", "PIN": "4821"}
    site.build()
    conditions = site.last("a").conditions
    assert conditions["secret:DB_PASSWORD"] == "set"
    assert "env:DB_PASSWORD" not in conditions
    assert conditions["env:PIN"] not in hashlib.sha256(b"4821").hexdigest()
    assert reason(site, DB_PASSWORD="renewed-renewed") is None


def test_a_frameworks_variables_count_for_the_cells_that_import_it(site):
    """Modules of those names stand in for the frameworks, whose native code reads the variables."""
    for name in ("jax", "numba", "torch"):
        site.write(f"cells/{name}_/{name}.py", "")
        site.page(f"{name}_/cell", f"import {name}")
    site.env["XLA_FLAGS"] = "--old"
    site.build()
    site.env |= {"TORCHINDUCTOR_CACHE_DIR": "/elsewhere", "CUDA_CACHE_PATH": "/elsewhere"}
    site.env |= {"XLA_FLAGS": "--new", "JAX_DISABLE_JIT": "1", "TORCHINDUCTOR_MAX_AUTOTUNE": "1"}
    assert site.status() == {
        "jax_/cell": ("stale", "JAX_DISABLE_JIT, XLA_FLAGS changed"),
        "numba_/cell": CURRENT,
        "torch_/cell": ("stale", "TORCHINDUCTOR_MAX_AUTOTUNE changed"),
    }
    site.env |= {"NUMBA_DISABLE_JIT": "1", "CXXFLAGS": "-O0", "LD_PRELOAD": ""}
    site.env["ONEDNN_MAX_CPU_ISA"] = "SSE41"
    found = site.status()
    assert found["numba_/cell"][1] == "CXXFLAGS, LD_PRELOAD, NUMBA_DISABLE_JIT changed"
    assert "ONEDNN_MAX_CPU_ISA" in found["torch_/cell"][1]


def test_files_that_are_opened_by_absolute_path_count_and_move_with_the_project(site, tmp_path):
    names = ("data/sizes.csv", "lib/helper.py", "data/by_program.txt", "../outside.bin")
    names += ("data/in_its_folder.txt",)
    files = {name: site.write(name, "1") for name in names}
    site.write("shapes/one.json", "1")
    code = """
    import glob, os, subprocess, sys
    root = os.environ["GITHUB_WORKSPACE"]
    sys.path.insert(0, root + "/lib")
    open(root + "/data/sizes.csv"), __import__("hel" + "per"), glob.glob(root + "/shapes/*")
    subprocess.run(["cat", root + "/data/by_program.txt"]), open(root + "/../outside.bin")
    subprocess.run("cat in_its_folder.txt", shell=True, cwd=root + "/data")
    open(root + "/written.log", "a").write("x")
    try:
        open(root + "/optional.toml")
    except OSError:
        pass
    """
    site.page("a", code)
    site.env["GITHUB_WORKSPACE"] = str(site.root)
    site.build()
    assert site.mentions(str(site.root)) == []
    for name in ("data/other.csv", "lib/other.py", "written.log"):
        site.write(name, "2")
    assert reason(site) is None
    for name, path in files.items():
        path.write_text("2")
        assert reason(site) == f"{path.resolve() if '..' in name else name} changed"
        path.write_text("1")
    shutil.copytree(site.root, tmp_path / "moved")
    moved = Sandbox(tmp_path / "moved", tmp_path / "empty-cache")
    assert reason(moved) is None
    moved.write("optional.toml", "")
    moved.write("shapes/two.json", "")
    assert reason(moved) == "the list of files in shapes changed; optional.toml changed"
    site.write("data/sizes.csv", "3")
    site.build("--no-run")
    assert "data/sizes.csv changed" in site.html("a")
    assert site.build() == ["a"]


def test_a_copy_of_the_project_watches_the_original_file_that_its_cell_names(site, tmp_path):
    sizes = site.write("sizes.csv", "1")
    site.page("a", f"open('{sizes}')")
    site.build()
    shutil.copytree(site.root, tmp_path / "copy")
    site.root = tmp_path / "copy"
    assert reason(site) is None
    sizes.write_text("2")
    assert reason(site) == f"{sizes} changed"


def test_a_file_whose_path_is_a_secret_counts_and_is_not_named(site, tmp_path):
    login, shapes = (site.write(f"../{name}", "1").resolve() for name in ("login", "shapes"))
    site.env["APP_CREDENTIALS"] = str(login)
    site.write("cells/.env", f"SHAPES={shapes}")
    code = "import os; open(os.environ['APP_CREDENTIALS']); open(open('.env').read()[7:])"
    site.page("a", code, private=".env")
    site.build()
    assert reason(site) is None
    assert site.mentions(str(login)) == site.mentions(str(shapes)) == []
    shapes.write_text("2")
    assert site.build() == ["a"]


@pytest.mark.parametrize("change", ["edited", "deleted"])
def test_a_file_that_changes_while_its_cell_runs_leaves_it_stale(site, change):
    data = site.write("data.txt", "old")
    code = f"""
    import os, time
    open({str(data)!r}), open({f"{data}.seen"!r}, "w")
    while not os.path.exists({f"{data}.edited"!r}):
        time.sleep(0.02)
    """
    site.page("a", code)
    with site.start("build") as build:
        wait_until((site.root / "data.txt.seen").exists)
        time.sleep(0.05)  # A file's clock is coarse.
        data.write_text("new") if change == "edited" else data.unlink()
        site.write("data.txt.edited", "")
        said = build.communicate()[0]
    assert "data.txt changed while it ran, so the next build runs it again." in said
    assert reason(site) == "data.txt changed"


def test_a_package_that_another_asks_for_by_a_file_url_is_installed_anew(site):
    site.package("../inner", "inner", "VALUE = 1")
    address = (site.root.parent / "inner").as_uri()
    site.package("outer", "outer", "from inner import VALUE", [f"inner @ {address}"])
    source = '[tool.uv.sources]\nouter = { path = "../outer" }'
    site.page("a", "import outer; print(outer.VALUE)", ["outer"], source)
    site.build()
    assert reason(site) is None
    site.package("../inner", "inner", "VALUE = 2")
    assert reason(site).endswith("/inner changed")
    assert site.build() == ["a"]
    assert site.file("a") == "2\n"


def test_a_packages_test_counts_once_the_cell_imports_it(site):
    site.package("demo", "demo", "")
    used, unused = (site.write(f"demo/src/demo/tests/test_{name}.py", "") for name in "ab")
    source = '[tool.uv.sources]\ndemo = { path = "../demo" }'
    site.page("a", "import demo.tests.test_a", ["demo"], source)
    site.build()
    unused.write_text("edited = 1")
    assert reason(site) is None
    used.write_text("edited = 1")
    assert reason(site) == "demo/src/demo/tests/test_a.py changed"


def test_editable_and_reinstalled_packages_count_under_system_env(site, tmp_path):
    def install(*arguments):
        command = [uv_program(), "pip", "install", "-q", "--reinstall", "--python", python]
        subprocess.run([*command, *arguments], check=True)

    python = tmp_path / "venv/bin/python"
    subprocess.run(
        [uv_program(), "venv", "-q", "-p", sys.executable, python.parents[1]], check=True
    )
    site.package("../.hidden/linked", "linked", "VALUE = 1")
    site.package("copied", "copied", "VALUE = 1")
    install("-e", tmp_path / ".hidden/linked", site.root / "copied")
    subprocess.run([python, "-c", "import linked"], check=True)  # It then has bytecode.
    site.env["PATH"] = f"{python.parent}{os.pathsep}{site.env['PATH']}"
    site.page("a", "import copied, linked")
    site.build("--system-env")
    site.write("../.hidden/linked/README.md", "")
    assert reason(site, "--system-env") is None
    site.package("../.hidden/linked", "linked", "VALUE = 22")
    assert reason(site, "--system-env").endswith("linked/__init__.py changed")
    site.build("--system-env")
    site.package("copied", "copied", "VALUE = 22")
    install(site.root / "copied")
    assert reason(site, "--system-env") == "the system's Python or its packages changed"


@pytest.mark.skipif(not shutil.which("gcc"), reason="It needs GCC.")
def test_a_compiler_that_the_cell_runs_counts_with_what_it_read(site, tmp_path):
    header = site.write("../include/value.h", "#define VALUE 1\n")
    code = '#include <stdlib.h>\n#include <value.h>\nint main() { return !!getenv("tile"); }'
    site.write("cells/main.c", code)
    wrapper = f'[ "$1" = --version ] && exec echo gcc {{}}\nexec {shutil.which("gcc")} "$@"'
    site.program("gcc", wrapper.format("1.0"))
    command = f"gcc -isystem {header.parent} main.c -o .main && ./.main"
    site.page(
        "a", f"import subprocess\nsubprocess.run({command!r}, shell=True, check=True)\n'main.c'"
    )
    site.build()
    assert site.last("a").conditions["compiler:gcc"] == "gcc 1.0"
    assert reason(site) is None
    assert reason(site, tile="2") == "tile changed"
    header.write_text("#define VALUE 2\n")
    site.program("gcc", wrapper.format("2.0"))
    assert reason(site).startswith("the compiler gcc changed; ")
    assert str(header.resolve()) in reason(site)


def test_a_previous_version_is_not_replayed_under_other_variables(site):
    def edit(number):
        site.page("a", f"import os; os.getenv('BLOCK_SIZE')\n{writes_records(row())}\n{number}")

    def due():
        site.build("--no-match")
        return [match["reason"] for match in json.loads(site.run("status", "--json"))["matches"]]

    edit(1)
    site.build()
    edit(2)
    assert due() == ["an edit has not been measured"]
    site.env["BLOCK_SIZE"] = "2"
    edit(3)
    assert due() == []


def test_a_moved_branch_of_the_hub_is_found_by_upgrade_and_never_plays_for_the_old_commit(
    site, tmp_path
):
    """A folder in the layout of the Hub's cache stands in for the download."""

    def move(commit):
        site.write(f"../cache/kernels--org--relu/snapshots/{commit * 40}/kernel.py", "")
        site.write("../cache/head", commit * 40)

    make_wheel(tmp_path / "wheels", "demo", "1")
    code = (
        f"commit = open('{tmp_path}/cache/head').read()\n"
        f"open(f'{tmp_path}/cache/kernels--org--relu/snapshots/{{commit}}/kernel.py')\n"
    )
    index = f'[tool.uv]\nfind-links = ["{tmp_path}/wheels"]'
    site.page("a", code + writes_records(row()), ["demo"], index)
    move("a")
    site.build()
    assert site.last("a").conditions["hub:org/relu"] == "a" * 40
    assert site.build("--upgrade") == []
    move("b")
    site.page("rival", writes_records(row("rival")))
    assert "org/relu has moved" in site.call("build").stdout
    assert site.build("--upgrade") == ["a"]
    assert site.last("a").conditions["hub:org/relu"] == "b" * 40


@pytest.mark.skipif(not shutil.which("gcc"), reason="It needs GCC.")
def test_a_native_package_is_built_again_under_other_flags_or_headers(site):
    header = site.write("../include/value.h", "#define VALUE 1\n")
    code = "#include <value.h>\nint value() { return VALUE + OFFSET; }\n"
    site.write("demo/value.c", code)
    module = f"Extension('value', ['value.c'], include_dirs=['{header.parent}'])"
    site.write(
        "demo/setup.py", f"from setuptools import *\nsetup(name='demo', ext_modules=[{module}])"
    )
    code = "import ctypes, importlib.util as u\n"
    code += "print(ctypes.CDLL(u.find_spec('value').origin).value())"
    site.page("a", code, ["demo"], '[tool.uv.sources]\ndemo = { path = "../demo" }')
    site.env["CFLAGS"] = "-DOFFSET=10"
    site.build()
    assert reason(site) is None
    assert reason(site, CFLAGS="-DOFFSET=20") == "CFLAGS changed"
    header.write_text("#define VALUE 2\n")
    site.build()
    assert site.file("a") == "12\n"


def test_an_outside_folder_that_a_variable_names_is_tracked_but_not_published(site, tmp_path):
    sizes = tmp_path / "acme-prototype/sizes.txt"
    sizes.parent.mkdir()
    sizes.write_text("1")
    site.env["DATA"] = str(sizes.parent)
    site.page("a", "import os\nprint(open(os.environ['DATA'] + '/sizes.txt').read())")
    assert (site.build(), site.build()) == (["a"], [])
    sizes.write_text("2")
    assert site.status()["a"][1] == "…/sizes.txt changed"
    assert site.build() == ["a"]
    assert not site.mentions("acme-prototype")
