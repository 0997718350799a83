"""`load_native`, with real compilers. The sources use Python's C API, which builds quickly."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from kernels_benchmark_tools import load_native, run_benchmark
from kernels_benchmark_tools.native import toolchain
from tests.catalogue.support import QUICK

pytestmark = pytest.mark.torch

MODULE = """#include <Python.h>
#include "value.h"
#define COMPUTED "computed.h"
#include COMPUTED
#warning mind the gap
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer"};
PyMODINIT_FUNC PyInit_answer() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", VALUE + OFFSET);
  return module;
}
"""
FILES = {
    "csrc/answer.cpp": MODULE,
    "csrc/value.h": '\ufeff#include "../shared/deep.h"\r\n',
    "csrc/computed.h": "#define OFFSET 0\n",
    "shared/deep.h": "#ifndef VALUE\n#define VALUE 42\n#endif\n",
    "cell.py": "from kernels_benchmark_tools import load_native\n"
    'print(load_native("answer", "csrc/answer.cpp").value)\n',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def load(folder, sources="csrc/answer.cpp", name="answer", **options):
    """Calls `load_native` from a script in the folder."""
    scope = {"__file__": str(folder / "cell.py"), "load_native": load_native}
    call = eval("lambda *args, **options: load_native(*args, **options)", scope)
    return call(name, sources, **options)


def report(name="answer"):
    return json.loads(Path(f"{name}.build.json").read_text())


def compiler(path, before):
    """The real compiler, behind some lines of shell."""
    path.write_text(f'#!/bin/sh\n{before}\nexec c++ "$@"\n')
    path.chmod(0o755)
    return str(path)


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_EXTENSIONS_DIR", str(folder / "cache"))
        patch.chdir(write(folder / "café project", FILES))
        return folder, load(Path.cwd()).value, report()


@pytest.fixture
def project(first_build, tmp_path, records, native_cache):
    """A new copy of the sources, and a cache that holds the build of another copy."""
    shutil.copytree(first_build[0] / "cache", native_cache.parent)
    return write(tmp_path / "copy", FILES)


@pytest.fixture
def no_ninja(monkeypatch):
    """Any attempt to build then skips, which shows a miss in the cache without the wait."""
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda c, **k: None if c == "ninja" else which(c, **k))


def test_a_build_reports_its_compiler_flags_sources_and_log(first_build):
    folder, value, built = first_build
    version = subprocess.check_output([toolchain.host_compiler(), "--version"], text=True)
    assert value == 42
    assert built["seconds"] > 0
    assert (built["schema"], built["ok"], built["cached"]) == (
        "kernels-benchmark-build/1",
        True,
        False,
    )
    assert built["compilers"] == {toolchain.host_compiler(): version.splitlines()[0]}
    assert "-O3" in built["flags"]
    assert built["sources"] == ["csrc/answer.cpp", "csrc/value.h", "shared/deep.h"]
    assert "csrc/answer.cpp:5" in built["log"] and "mind the gap" in built["log"]
    assert str(folder) not in built["log"] and str(Path(torch.__file__).parent) not in built["log"]


def test_a_copy_in_another_folder_compiles_nothing(project, first_build, no_ninja):
    assert load(project).value == 42
    assert (report()["cached"], report()["log"]) == (True, first_build[2]["log"])


def test_records_name_the_compiler(project, records):
    load(project)
    run_benchmark("relu", "x", impl_func=torch.relu, workloads=["T128_D768"], **QUICK)
    assert report()["compilers"].items() <= records()[0]["env"]["compilers"].items()


def test_an_edited_header_gives_the_new_code_and_keeps_the_old_build(project):
    assert load(project).value == 42
    assert load(write(project, {"shared/deep.h": "#define VALUE 43\n"})).value == 43
    assert load(write(project, FILES)).value == 42
    assert report()["cached"]


@pytest.mark.parametrize(
    "change", ["source", "computed include", "flag", "compiler", "torch", "variable", "damage"]
)
def test_a_change_misses_the_cache(project, native_cache, no_ninja, monkeypatch, capsys, change):
    line = toolchain.ask
    {
        "source": lambda: write(project, {"csrc/answer.cpp": MODULE + "\n"}),
        "computed include": lambda: write(project, {"csrc/computed.h": "#define OFFSET 1\n"}),
        "flag": lambda: None,
        "compiler": lambda: monkeypatch.setattr(toolchain, "ask", lambda *a: line(*a) + "patched"),
        "torch": lambda: monkeypatch.setattr(torch, "__version__", "2.99.0"),
        "variable": lambda: monkeypatch.setenv("CPATH", "/elsewhere"),
        "damage": lambda: next(native_cache.glob("*/built-*/answer.so")).write_bytes(b""),
    }[change]()
    with pytest.raises(SystemExit, match="77"):
        load(project, cflags=["-DVALUE=1"] if change == "flag" else [])
    assert 'Add "ninja"' in capsys.readouterr().err


def test_the_cpu_counts_only_under_march_native(tmp_path, monkeypatch):
    """Another CPU is simulated by a compiler that reports one more feature."""
    monkeypatch.setenv("CXX", compiler(tmp_path / "cxx", '[ "$2" = -dM ] && echo "$FEATURE"'))
    prints = {"-O2": set(), "-march=native": set()}
    for feature in ("", "#define __NEW__ 1"):
        monkeypatch.setenv("FEATURE", feature)
        for flag, seen in prints.items():
            seen.add(repr(toolchain.fingerprint([], [flag], device_code=False)))
    assert [len(seen) for seen in prints.values()] == [1, 2]


def test_a_compile_error_is_raised_and_reported_and_not_cached(project, native_cache):
    write(project, {"shared/deep.h": "#error no such value\n"})
    with pytest.raises(ValueError, match=r"(?s)answer did not build.*deep\.h:1.*no such value"):
        load(project)
    assert not report()["ok"]
    assert "no such value" in report()["log"] and "Traceback" not in report()["log"]
    assert len(list(native_cache.glob("*/buil*"))) == 1


def test_a_library_that_cannot_load_is_a_failed_build(project):
    write(project, {"lost.cpp": "extern int nowhere; int read_it() { return nowhere; }\n"})
    with pytest.raises(ValueError, match="nowhere"):
        load(project, "lost.cpp", "lost")
    assert not report("lost")["ok"]


def test_sources_without_an_entry_point_say_how_to_add_one(project):
    with pytest.raises(ValueError, match=r"TORCH_LIBRARY\(idle, m\)"):
        load(write(project, {"idle/idle.cpp": "int idle;\n"}), "idle", "idle")


def test_a_missing_compiler_is_a_skip_with_a_reason(project, monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(SystemExit, match="77"):
        load(project)
    assert "Cannot run `no-such-compiler`. Install" in capsys.readouterr().err


def test_cuda_sources_skip_on_a_cpu_build_of_torch(project, monkeypatch, capsys):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.version, "hip", None)
    with pytest.raises(SystemExit, match="77"):
        load(write(project, {"kernel.cu": ""}), "kernel.cu")
    assert "needs a CUDA or ROCm build of torch" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "sources", "message"),
    [
        ("a.cpp", ["a.cpp"], "not a C identifier"),
        ("answer", [], "no sources"),
        ("answer", ["absent.cpp"], "absent.cpp does not exist"),
        ("answer", ["csrc/value.h"], "Leave headers out"),
        ("answer", ["shared"], "holds no source"),
        ("answer", ["csrc", "answer.cpp"], "csrc/answer.cpp and answer.cpp"),
    ],
)
def test_a_mistaken_call_is_explained(project, name, sources, message):
    with pytest.raises(ValueError, match=message):
        load(write(project, {"answer.cpp": ""}), sources, name)


def test_an_unusable_cache_folder_is_explained(project, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(project / "cell.py"))
    with pytest.raises(ValueError, match="Set TORCH_EXTENSIONS_DIR"):
        load(project)


def test_after_a_killed_build_two_cells_at_once_compile_once(project, native_cache, monkeypatch):
    compiles, hold = project / "compiles", project / "hold"
    wait = f"while [ -e {hold} ]; do sleep 0.1; done"
    script = f'case "$*" in *" -c "*) echo >> {compiles}; {wait};; esac'
    monkeypatch.setenv("CXX", compiler(project / "cxx", script))
    command = [sys.executable, project / "cell.py"]
    hold.touch()
    try:
        with subprocess.Popen(command, start_new_session=True) as victim:
            while not compiles.exists() and victim.poll() is None:
                time.sleep(0.05)
            os.killpg(victim.pid, signal.SIGKILL)
    finally:
        hold.unlink()
    assert list(native_cache.glob("*/building-*"))

    cells = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [cell.communicate()[0] for cell in cells] == ["42\n", "42\n"]
    assert compiles.read_text().count("\n") == 2
    assert not list(native_cache.glob("*/building-*"))


def test_a_system_header_or_a_linked_library_that_changed_is_rebuilt_and_rerun(site, tmp_path):
    """The whole path. The kernel also reads a variable where torch.compile traces it."""
    outside = tmp_path / "outside"

    def archive(offset):
        write(outside, {"offset.cpp": f"int offset() {{ return {offset}; }}\n"})
        command = "c++ -fPIC -c offset.cpp && rm -f liboffset.a && ar rc liboffset.a offset.o"
        subprocess.run(command, shell=True, cwd=outside, check=True)

    archive(0)
    write(outside, {"value.h": "#define VALUE 42\n", "computed.h": "int offset();\n"})
    site.write("cells/answer.cpp", MODULE.replace("OFFSET", "offset()"))
    code = f"""
    import os, torch
    from kernels_benchmark_tools import load_native
    flags = dict(cflags=["-isystem", "{outside}"], ldflags=["-L{outside}", "-loffset"])
    print(load_native("answer", "answer.cpp", **flags).value)
    kernel = lambda x: x * int(os.environ.get("BLOCK_SIZE", 2))
    torch.compile(kernel, backend="eager", fullgraph=True)(torch.ones(1))
    """
    site.page("a", code)
    site.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{site.env['PATH']}"
    site.env["TORCH_EXTENSIONS_DIR"] = str(tmp_path / "extensions")
    site.build("--system-env")
    assert site.file("a") == "42\n"
    assert "stdlib.h" not in site.file("a", "artifacts/answer.build.json")
    site.env |= {"TERM": "other", "GITHUB_RUN_ID": "2", "CI": "1", "LANG": "C", "USER": "other"}
    assert site.status("--system-env")["a"] == ("current", "")
    write(outside, {"value.h": "#define VALUE 40\n"})
    site.env["BLOCK_SIZE"] = "3"
    assert site.status("--system-env")["a"] == ("stale", f"{outside}/value.h, BLOCK_SIZE changed")
    del site.env["BLOCK_SIZE"]
    write(outside, {"value.h": "#define VALUE 42\n"})
    archive(5)
    assert site.status("--system-env")["a"] == ("stale", f"{outside}/liboffset.a changed")
    site.build("--system-env")
    assert site.file("a") == "47\n"
