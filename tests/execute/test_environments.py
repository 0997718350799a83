import shutil
import sys

import pytest

from site_builder.support.uv import uv_program
from tests.support import make_wheel

PREFIX = "import hashlib, sys; print(hashlib.md5(sys.prefix.encode()).hexdigest())"


def wheelhouse(site, *versions):
    for version in versions:
        make_wheel(site.root.parent / "wheels", "widget", version)
    return f'[tool.uv]\nno-index = true\nfind-links = ["{site.root.parent}/wheels"]'


def test_cells_with_the_same_dependencies_share_an_environment_and_its_log(site):
    site.page("a", PREFIX, ["six", "iniconfig"])
    site.page("deep/b", PREFIX, ["iniconfig", "six"])
    site.page(
        "c",
        f"{PREFIX}\nimport importlib.util as u; print(u.find_spec('six'), u.find_spec('click'))",
    )
    site.env["PYTHONPATH"] = next(path for path in sys.path if path.endswith("site-packages"))
    site.build()
    assert site.file("a") == site.file("deep/b") != site.file("c").splitlines(True)[0]
    assert site.file("c").endswith("None None\n")
    assert "+ six==" in site.file("deep/b", "uv.txt")
    assert site.file("deep/b", "stderr.txt") == ""
    assert f"six=={site.last('a').packages['six']}\n" in site.file("a", "packages.txt")


def test_bytecode_that_came_in_a_wheel_may_be_rewritten_without_a_new_install(site):
    make_wheel(site.root.parent / "wheels", "widget", "1", bytecode=b"of another machine")
    for name in "ab":
        site.page(name, f"import widget\n{PREFIX}", ["widget"], wheelhouse(site))
    site.build()
    assert site.file("a") == site.file("b")


def test_what_a_cell_installs_does_not_reach_the_next(site):
    header = wheelhouse(site, "1")
    newer = make_wheel(site.root.parent / "later", "widget", "2")
    extra = make_wheel(site.root.parent / "later", "extra", "1")
    install = [uv_program(), "pip", "install", str(newer), str(extra)]
    publish = f"shutil.copy({str(newer)!r}, {str(site.root.parent / 'wheels')!r})"
    site.page(
        "a",
        f"import shutil, subprocess\nsubprocess.check_call({install})\nimport extra\n{publish}",
        ["widget"],
        header,
    )
    site.page(
        "b",
        "import widget, importlib.util as u; print(widget.VERSION, u.find_spec('extra'))",
        ["widget"],
        header,
    )
    site.build()
    assert site.file("b") == "1 None\n"


@pytest.mark.parametrize("editable", ["true", "false"])
def test_an_edited_path_dependency_is_installed_anew_in_the_same_environment(site, editable):
    site.package("lib", "six", "WORD = 'ours-first'", ["iniconfig"])
    header = f'[tool.uv.sources]\nsix = {{ path = "../../lib", editable = {editable} }}'
    site.page("op/a", f"import six, iniconfig; print(six.WORD[5:])\n{PREFIX}", ["six"], header)
    site.page("op/b")
    site.build()
    word, prefix = site.file("op/a").split()
    assert word == "first"
    assert not site.mentions("ours-first")
    site.write("lib/src/six/__init__.py", "WORD = 'ours-other'")
    assert site.build() == ["op/a"]
    assert site.file("op/a").split() == ["other", prefix]


def test_path_dependencies_may_nest_and_lie_outside_the_project(site):
    site.package("../inner", "inner", "WORD = 'deep'")
    sources = '[tool.uv.sources]\ninner = { path = "../inner" }\n'
    site.package("../outer", "outer", "from inner import WORD", ["inner"], sources)
    site.page(
        "a",
        "import outer; print(outer.WORD)",
        ["outer"],
        '[tool.uv.sources]\nouter = { path = "../../outer" }',
    )
    site.build()
    assert site.file("a") == "deep\n"
    site.write("../inner/src/inner/__init__.py", "WORD = 'deeper'")
    site.build()
    assert site.file("a") == "deeper\n"


def test_a_git_or_index_source_wins_over_its_namesake_from_any_folder(site):
    site.package("../repo", "six", "VERSION = 'from git'")
    repo = site.root.parent / "repo"
    for command in (["init"], ["add", "-A"], ["commit", "-m", "x"]):
        site.git(*command, cwd=repo)
    wheel = make_wheel(site.root / "wheels", "six", "0.1")
    code = "import six; print(six.VERSION)"
    site.page("git", code, ["six"], f'[tool.uv.sources]\nsix = {{ git = "file://{repo}" }}')
    index = '[[tool.uv.index]]\nname = "own"\nurl = "../wheels"\nformat = "flat"\nexplicit = true'
    site.page("index", code, ["six"], f'{index}\n[tool.uv.sources]\nsix = {{ index = "own" }}')
    site.page("wheel", code, [f"six @ file://{wheel}"])
    site.build("--cells", site.root / "cells", cwd=repo)
    assert [site.file(name) for name in ("git", "index", "wheel")] == [
        "from git\n",
        "0.1\n",
        "0.1\n",
    ]
    assert site.last("git").packages["six"].endswith(site.git("rev-parse", "HEAD", cwd=repo))


def test_install_faults_fail_their_page_with_uvs_reason(site):
    site.page("gone", dependencies=["widget==9"], header=wheelhouse(site, "1"))
    site.page("path", dependencies=["six"], header='[tool.uv.sources]\nsix = { path = "../nope" }')
    site.page("typo", dependencies=["six"], header='[tool.uv]\nindex-ulr = "x"')
    site.page("value", dependencies=["six"], header='[tool.uv]\nresolution = "hihgest"')
    site.page("good")
    assert site.build(status=1) == ["gone", "good", "typo", "value"]
    assert "hihgest" in site.last("value").reason
    assert "widget==9" in site.last("gone").reason
    assert "widget==9" in site.file("gone", "uv.txt")
    assert "cells/path.py:4: `../nope`, the source of six, does not exist." in site.said
    assert "index-ulr" in site.last("typo").reason


def test_an_override_replaces_a_pin_and_is_recorded(site):
    site.page(
        "a", "import widget; print(widget.VERSION)", ["widget==1"], wheelhouse(site, "1", "2")
    )
    site.page("plain")
    site.build()
    assert site.status("--override", "widget==2")["a"] == ("stale", "--override changed")
    assert site.build("--override", "widget==2") == ["a"]
    assert site.file("a") == "2\n"
    assert "widget==2" in site.html("a")


def test_upgrade_reruns_only_where_versions_changed(site):
    site.page("a", "import widget; print(widget.VERSION)", ["widget"], wheelhouse(site, "1"))
    site.build()
    assert site.build("--upgrade") == []
    wheelhouse(site, "2")
    assert site.build() == []
    assert site.build("--upgrade") == ["a"]
    assert site.file("a") == "2\n"


def test_the_projects_uv_settings_apply(site):
    make_wheel(site.root / "wheels", "six", "0.1")
    site.write(
        "pyproject.toml", '[tool.uv]\nno-index = true\nfind-links = ["wheels"]\npackage = false\n'
    )
    site.page("a", "import six; print(six.VERSION)", ["six"])
    site.build()
    assert site.file("a") == "0.1\n"


def test_the_torch_backend_reaches_uv_and_is_part_of_the_job(site):
    site.page("a", "import widget", ["widget"], wheelhouse(site, "1"))
    site.build()
    assert site.status("--torch-backend", "cpu")["a"] == ("stale", "--torch-backend changed")
    assert site.build("--torch-backend", "cpu") == ["a"]
    site.build("--torch-backend", "cu1", status=1)
    assert "cu1" in site.last("a").reason


def test_a_python_that_cannot_be_had_is_explained(site):
    site.env["UV_PYTHON_DOWNLOADS"] = "never"
    site.page("a", header='requires-python = ">=3.99"')
    site.build(status=1)
    assert ">=3.99" in site.last("a").reason


def test_system_env_uses_the_python_on_path_and_tracks_its_packages(site):
    extras = site.root.parent / "extras"
    site.program("python", f'PYTHONPATH="$PYTHONPATH:{extras}" exec {sys.executable} "$@"')
    site.env["UV_OFFLINE"] = "1"
    code = "import click, kernels_benchmark_tools as k; print(k.__file__)"
    site.page("a", code, ["click==0.1", "kernels-benchmark-tools"])
    site.build("--system-env")
    assert site.file("a") == "<env>/kernels_benchmark_tools/__init__.py\n"
    assert "The cell asks for click==0.1; the system has" in site.said
    assert "--system-env" in site.html("a")
    assert site.build("--system-env") == []
    shutil.unpack_archive(make_wheel(extras, "widget", "1"), extras, "zip")
    assert site.status("--system-env")["a"] == (
        "stale",
        "the system's Python or its packages changed",
    )


def test_a_failed_install_does_not_displace_a_current_result(site):
    site.page("a", "import widget", ["widget"], wheelhouse(site, "1"))
    site.build()
    shutil.rmtree(site.root.parent / "wheels")
    assert site.build("--upgrade", status=1) == []
    assert "uv could not make the environment" in site.said
    assert site.build() == []


def test_another_package_cannot_bring_the_harnesss_name_from_an_index(site):
    make_wheel(site.root / "wheels", "kernels_benchmark_tools", "99")
    extra = '[project.optional-dependencies]\nbench = ["kernels-benchmark-tools"]'
    site.package("lib", "widget", "", more=extra)
    header = '[tool.uv]\nfind-links = ["../wheels"]\nsources.widget = { path = "../lib" }'
    site.page("a", "import widget", ["widget[bench]"], header)
    site.build()
    assert site.last("a").packages == {}


def test_a_path_in_the_headers_overrides_is_tracked(site):
    site.package("lib", "six", "WORD = 'first'")
    header = f'[tool.uv]\noverride-dependencies = ["six @ file://{site.root}/lib"]'
    site.page("a", "import six; print(six.WORD)", ["six==1.16.0"], header)
    site.build()
    site.write("lib/src/six/__init__.py", "WORD = 'other'")
    assert site.build() == ["a"]
    assert site.file("a") == "other\n"


def test_an_overridden_package_keeps_its_source(site):
    code = "import six; print(six.VERSION)"
    make_wheel(site.root / "wheels", "six", "1.16.0")
    index = '[[tool.uv.index]]\nname = "mine"\nurl = "../wheels"\nformat = "flat"\nexplicit = true'
    site.page("index", code, ["six==1.17.0"], f'{index}\n[tool.uv.sources]\nsix.index = "mine"')
    site.build("--override", "six==1.16.0")
    assert site.file("index") == "1.16.0\n"
    site.package("my lib", "six", "VERSION = 'path'")
    header = '[tool.uv]\noverride-dependencies = ["six>=1"]\nsources.six.path = "../my lib"'
    site.page("path", code, ["six"], header)
    site.build("path")
    assert site.file("path") == "path\n"


def test_a_cells_settings_and_overrides_apply_beside_a_config_file(site, tmp_path):
    for version in "123":
        make_wheel(tmp_path / "config/wheels", "widget", version)
    (tmp_path / "config/uv.toml").write_text('no-index = true\nfind-links = ["wheels"]\n')
    site.env["UV_CONFIG_FILE"] = str(tmp_path / "config/uv.toml")
    site.env.pop("UV_FIND_LINKS", None)
    site.page("a", "import widget", ["widget"], '[tool.uv]\nconstraint-dependencies = ["widget<3"]')
    site.build()
    assert site.last("a").packages == {"widget": "2"}
    site.build("--override", "widget==1")
    assert site.last("a").packages == {"widget": "1"}


def test_a_new_environment_borrows_bytecode_only_of_the_very_same_files(site):
    header = wheelhouse(site)
    for name, version in (("gadget", "1"), ("gadget", "2"), ("extra", "1")):
        make_wheel(site.root.parent / "wheels", name, version, f"# {site.root}")
    code = "import importlib.util as u, os\nprint(os.path.exists(u.find_spec('gadget').cached))"
    code += "\nimport gadget\nprint(gadget.VERSION)"
    site.env["UV_LINK_MODE"] = "hardlink"
    site.page("a", code, ["gadget==1"], header)
    site.page("b", code, ["gadget==1", "extra"], header)
    site.page("c", code, ["gadget==2", "extra"], header)
    site.build()
    assert [site.file(page).split() for page in "abc"] == [
        ["False", "1"],
        ["True", "1"],
        ["False", "2"],
    ]
