"""A temporary project, driven through the real command line."""

import json
import os
import subprocess
import sys
import textwrap
import time
import zipfile
from pathlib import Path

import psutil

from site_builder.store import Store
from tests import forking

REPOSITORY = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "site_builder"]
TORCH = ["torch==2.13.0", "kernels-benchmark-tools"]


def script(code="print('ran')", dependencies=(), header="", doc="", **settings):
    """A script page. Keywords go in `[tool.site-builder]`; `header` is any further TOML."""
    lines = [
        f"dependencies = {json.dumps(list(dependencies))}",
        *textwrap.dedent(header).split("\n"),
    ]
    if settings:
        lines += ["[tool.site-builder]", *(f"{k} = {json.dumps(v)}" for k, v in settings.items())]
    block = "".join(f"# {line}\n" for line in lines if line)
    docstring = f'"""{doc}"""\n' if doc else ""
    return f"# /// script\n{block}# ///\n{docstring}{textwrap.dedent(code).strip()}\n"


def writes_records(*records, name="results.jsonl"):
    """Code that writes these records, as a cell in any framework could."""
    text = "".join(json.dumps(record) + "\n" for record in records)
    return f"open({name!r}, 'w').write({text!r})"


def row(impl="mine", workload="small", p50=1.0, ok=True):
    return {"impl": impl, "wl": {"name": workload}, "ok": ok, "lat_ms": {"p50": p50}}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def make_wheel(folder, name, version, code="", bytecode=None):
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}\n{code}")
        if bytecode:
            wheel.writestr(f"__pycache__/{name}.{sys.implementation.cache_tag}.pyc", bytecode)
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        listed = "".join(f"{each.filename},,{each.file_size}\n" for each in wheel.infolist())
        wheel.writestr(f"{info}/RECORD", f"{listed}{info}/RECORD,,\n")
    return path


class Sandbox:
    def __init__(self, root, cache):
        self.root = root
        self.command = list(COMMAND)
        self.wrapper = []
        """Words that go before the command, such as those that enter a namespace."""
        # A cell may run a pytest of its own, which must not take itself for one of our workers.
        inherited = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
        self.env = inherited | {"SITE_BUILDER_CACHE_DIR": str(cache), "CI": "true"}
        # Tests run side by side, so each cache stands for a machine of its own.
        self.env["SITE_BUILDER_LOCK_DIR"] = f"{cache}-machine"
        root.mkdir(parents=True, exist_ok=True)

    @property
    def output(self):
        return self.root / "output"

    @property
    def store(self):
        return Store(self.root / "results")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def page(self, slug, *args, **keywords):
        """Write `cells/<slug>.py`; the arguments are those of `script`."""
        return self.write(f"cells/{slug}.py", script(*args, **keywords))

    def package(self, folder, name, code, dependencies=(), more=""):
        self.write(f"{folder}/src/{name}/__init__.py", code)
        self.write(
            f"{folder}/pyproject.toml",
            f'[project]\nname = "{name}"\nversion = "1"\n'
            f"dependencies = {json.dumps(list(dependencies))}\n"
            f'[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n{more}',
        )

    def program(self, name, body):
        """Put a shell script at the front of PATH."""
        path = self.write(f"../bin/{name}", f"#!/bin/sh\n{textwrap.dedent(body)}\n")
        path.chmod(0o755)
        self.env["PATH"] = f"{path.parent.resolve()}{os.pathsep}{self.env['PATH']}"

    def cards(self, *cards, driver="570.195.03", report=""):
        """Give the machine NVIDIA cards, by name or as `Card`s: a simulated NVML and nvidia-smi."""
        from tests.simulated_nvml import Card, write_driver

        listed = [Card(each, mib=46068) if isinstance(each, str) else each for each in cards]
        self.env["PYTHONPATH"] = write_driver(self.root.parent / "driver", listed, driver)
        self.program("nvidia-smi", f"echo '| Driver Version: {driver} <table> |\n{report}'")

    def git(self, *arguments, cwd=None):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *arguments]
        done = subprocess.run(command, cwd=cwd or self.root, capture_output=True, check=True)
        return done.stdout.decode().strip()

    def start(self, *arguments, cwd=None, **popen):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [*self.wrapper, *self.command, *map(str, arguments)]
        return subprocess.Popen(command, cwd=cwd or self.root, env=self.env, **streams | popen)

    def call(self, *arguments, cwd=None, input="", stderr=subprocess.STDOUT):
        """Run a command to its end, in a fork unless it needs a fresh Python."""
        words = list(map(str, arguments))
        options = {"cwd": cwd or self.root, "env": self.env, "input": input, "stderr": stderr}
        if self.command == COMMAND and forking.can_fork(self.env):
            return forking.run(self.wrapper, words, **options)
        command = [*self.wrapper, *self.command, *words]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)

    def run(self, *arguments, status=0, cwd=None, input=""):
        """Run a command, check its exit status and that it shows no traceback; give its output."""
        done = self.call(*arguments, cwd=cwd, input=input)
        assert "Traceback (most recent call last)" not in done.stdout, done.stdout
        assert done.returncode == status, done.stdout
        return done.stdout

    def build(self, *arguments, status=0, cwd=None):
        """Build, and give the names of the cells that ran, in order. `said` has the output."""
        before = {run.id for run in self.runs()}
        self.said = self.run("build", *arguments, status=status, cwd=cwd)
        return [str(run.key) for run in self.runs() if run.id not in before]

    def status(self, *arguments):
        """`{page: (state, reason)}`."""
        cells = json.loads(self.run("status", "--json", *arguments))["cells"]
        return {cell["page"]: (cell["state"], cell["reason"]) for cell in cells}

    def runs(self, page=None):
        return [run for run in self.store.load()[0] if page in (None, run.page)]

    def match_files(self):
        return [self.store.match_path(name) for name in self.store.match_ids()]

    def last(self, page):
        return self.runs(page)[-1]

    def file(self, page, name="stdout.txt"):
        """A file of the page's latest run, as text."""
        return self.store.path(self.last(page), name).read_text(errors="replace")

    def html(self, slug):
        return (self.output / f"{slug}.html").read_text()

    def mentions(self, text):
        """The files in the store and the site that hold the text."""
        files = (path for top in ("results", "output") for path in (self.root / top).rglob("*"))
        return [path for path in files if path.is_file() and text.encode() in path.read_bytes()]
