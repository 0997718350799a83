import pytest

from site_builder.execute.machine.programs import compiler_version


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Makes a program on PATH that answers with its name and arguments."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)

    def make(name):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "{name} $*"')
        (tmp_path / name).chmod(0o755)

    return make


def test_a_compiler_is_asked_by_a_path_with_a_space_or_with_arguments(tmp_path, monkeypatch):
    compiler = tmp_path / "my tools" / "c++"
    compiler.parent.mkdir()
    compiler.write_text("#!/bin/sh\necho 'A compiler'; echo 'release 14.2'")
    compiler.chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    for command in (str(compiler), "~/my tools/c++", f"'{compiler}' -m64"):
        assert compiler_version(command) == "release 14.2"


@pytest.mark.parametrize(
    "name", ["c++", "g++-12", "clang++-18", "aarch64-linux-gnu-gcc", "nvcc", "hipcc", "icpx"]
)
def test_a_compiler_is_asked_alone_whatever_else_the_run_names(program, name):
    program(name)
    program("ccache")
    assert compiler_version(f"ccache {name} -wrapper other") == f"{name} --version"


@pytest.mark.parametrize("command", ["deploy", "deploy --now", "'deploy", "", "a\0/gcc", "~\0"])
def test_no_other_program_is_run_for_a_stored_run(program, command):
    program("deploy")
    assert compiler_version(command) == ""


def test_the_users_own_command_is_run_whole(program, monkeypatch):
    program("zig")
    monkeypatch.setenv("CXX", "zig c++")
    assert compiler_version("zig c++") == "zig c++ --version"
