"""A site in the repository of the package that it measures."""

import json
import shutil

import pytest

from site_builder.commands.init.package import find_package
from tests.factories import record
from tests.support import writes_records

HEADER = '[tool.uv.sources]\nkernels = { path = ".." }'
EXTENSION = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, NULL};
PyMODINIT_FUNC PyInit__native(void) {
  printf("native %d\\n", VERSION);
  return PyModule_Create(&module);
}
"""


def test_only_the_packages_code_reruns_a_cell_which_then_plays_its_previous_version(site):
    def release(p50):
        site.package(".", "kernels", f"def measure(): {writes_records(record(p50=p50))}")

    release(1.0)
    site.page("a", "import kernels; kernels.measure()", ["kernels"], HEADER)
    assert site.build() == ["a"]
    site.build("-o", "elsewhere")
    prose = ("README.md", "src/kernels/README.md", "LICENSE-MIT", "docs/requirements.txt")
    for name in (*prose, "tests/conftest.py", "src/kernels/tests/test_a.py"):
        site.write(name, "Edited")
    assert site.build("--results", "results") == []
    site.run("prune")
    release(1.1)
    assert site.status()["a"] == ("stale", "src/kernels/__init__.py changed")
    site.build()
    assert json.loads(site.run("compare", "--json", status=1))["counts"] == {"regression": 1}
    assert site.mentions("def measure") == []
    site.write("license_check.py", "")
    assert site.status()["a"][0] == "stale"


@pytest.mark.torch
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_init_makes_cells_that_build_a_native_package_with_a_version_from_git(site):
    site.write(
        "setup.py",
        "from setuptools import Extension, setup\n"
        "setup(name='fast-kernels', packages=['fast'], use_scm_version=True,\n"
        "      ext_modules=[Extension('fast._native', ['native.c'])])\n",
    )
    site.write("pyproject.toml", '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n')
    site.write("fast/__init__.py", "from . import _native")
    site.env["OMP_NUM_THREADS"] = "1"
    assert "package, fast-kernels" in site.run("init")
    for version in (1, 2):
        site.write("native.c", f"#define VERSION {version}\n{EXTENSION}")
        assert site.build("softmax", "--no-match") == ["softmax/by_hand"]
        assert f"native {version}" in site.file("softmax/by_hand")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"pyproject.toml": '[project]\nname = "My.Pkg"', "src/my_pkg/__init__.py": ""},
            ("My.Pkg", "my_pkg", "torch==2.13.0", False),
        ),
        (
            {"pyproject.toml": '\ufeff[tool.poetry]\r\nname = "a"\r\n', "a.py": ""},
            ("a", "a", "torch==2.13.0", False),
        ),
        (
            {"setup.cfg": "[metadata]\nname = a", "tests/__init__.py": ""},
            ("a", "", "torch==2.13.0", False),
        ),
        (
            {"setup.py": "import torch\nN = 'a'\nsetup(ext=[Ext(name='b')], name=N)"},
            ("a", "", "torch==2.13.0", True),
        ),
        (
            {"pyproject.toml": '[project]\nname = "a"\n[build-system]\nrequires = ["torch<2.9"]'},
            ("a", "", "torch", True),
        ),
        ({"pyproject.toml": '[project]\nname = "an-application"'}, None),
        ({"setup.cfg": "[flake8]\nmax-line-length = 100"}, None),
    ],
)
def test_the_package_is_found_however_it_is_declared(site, files, expected):
    for name, text in files.items():
        site.write(name, text)
    found = find_package(site.root)
    assert (found and found[:4]) == expected
