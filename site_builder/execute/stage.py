"""The scratch copy in which a job runs."""

import contextlib
import json
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from site_builder.errors import SourceError
from site_builder.execute.environments import remove_scratch
from site_builder.execute.watchdog import WATCHDOG
from site_builder.model.job import Bundle, File
from site_builder.model.jupyter import JUPYTER_SUFFIX, MARKER, OUTPUTS
from site_builder.store import write_content
from site_builder.support.files import below
from site_builder.support.secrets import Secret, env_files, find_secrets, secrets_in_file
from site_builder.support.text import encode_script

_SETTINGS_BYTES = 1 << 18
_NAMES_ENV_FILE = re.compile(r"""["'/]\.env\b|dotenv""")


@contextlib.contextmanager
def scratch_folder(cache: Path) -> Iterator[Path]:
    folder = cache / "scratch" / os.urandom(6).hex()
    WATCHDOG.guard(folder)
    folder.mkdir(parents=True, mode=0o700)
    try:
        yield folder
    finally:
        remove_scratch(folder)
        WATCHDOG.forget(folder)


def _place(bundle: Bundle, target: Path, file: File) -> None:
    write_content(target, bundle.contents[file.digest], file.digest)
    if file.executable:
        target.chmod(0o755)


def stage_project(bundle: Bundle, root: Path) -> Path:
    """Mirror the script and its inputs under `root`, and return the script."""
    job = bundle.job
    for name, file in job.inputs.items():
        _place(bundle, below(root, name), file)
    script = below(root, job.script)
    script.parent.mkdir(parents=True, exist_ok=True)
    # A notebook's cell keeps its page's name and its own lines, so that tracebacks are true.
    code = "\n" * (job.first_line - 1) + bundle.code
    script.write_bytes(encode_script(code))
    return script


def known_secrets(bundle: Bundle) -> set[Secret]:
    """This machine's, and those of the job's private files, unless its public ones say the same."""
    files = bundle.job.inputs.copy()
    for need in bundle.job.needs:
        files |= need.artifacts

    def text_of(file: File) -> str:
        return bundle.read(file).decode("utf-8-sig", "replace")

    small = {name: file for name, file in files.items() if file.size <= _SETTINGS_BYTES}
    found: set[Secret] = set()
    for name in (name for name in small if small[name].private):
        found |= secrets_in_file(posixpath.basename(name), text_of(small[name]))
    public = [bundle.code, *(text_of(file) for file in small.values() if not file.private)]
    # The cell may open the project's own, which is then not among its inputs.
    if bundle.root and any(map(_NAMES_ENV_FILE.search, public)):
        found.update(*(secrets_in_file(".env", text) for text in env_files(Path(bundle.root))))
    for text in public:
        found = {secret for secret in found if secret.after or secret.value not in text}
    # Torch's profiler writes it into every trace.
    host = Secret(os.uname().nodename, after="host_name")
    return {*found, host, *find_secrets(os.environ)}


def stage_command(script: Path, scratch: Path) -> list[str | Path]:
    """The arguments with which Python runs a staged script."""
    if script.suffix != JUPYTER_SUFFIX:
        return [script]
    runner = stage_own("run_notebook.py", scratch / "jupyter/run_notebook.py")
    return [runner, script, MARKER, OUTPUTS]


def stage_own(name: str, target: Path) -> Path:
    """One of our programs that run in the cell's own Python."""
    target.parent.mkdir(exist_ok=True)
    return shutil.copyfile(Path(__file__).with_name(name), target)


def stage_sources(bundle: Bundle, folder: Path) -> Path:
    """Copy the local sources, and return the folder that stands for the project's root."""
    sources = bundle.job.local_sources
    depth = max((source.path.split("/").count("..") for source in sources), default=0)
    # Deep enough that a source above the project still lands inside `folder`.
    root = folder / "project" / ("_/" * depth)
    root.mkdir(parents=True, exist_ok=True)
    for source in sources:
        top = Path(os.path.normpath(root / source.path))
        if not top.is_relative_to(folder):
            raise SourceError(source.path, "This name leads outside its folder.", "It was refused.")
        if "." not in source.files:
            top.mkdir(parents=True, exist_ok=True)
        for name, file in source.files.items():
            _place(bundle, top if name == "." else below(top, name), file)
    return root


def stage_needs(bundle: Bundle, folder: Path) -> dict[str, str]:
    """Copy the needed cells' artifacts, and return the variables that lead to them."""
    if not bundle.job.needs:
        return {}
    variables: dict[str, str] = {}
    by_page: dict[str, dict[str, str]] = {}
    for need in bundle.job.needs:
        top = below(folder, f"{need.page}/{need.cell}")
        top.mkdir(parents=True, exist_ok=True)
        for name, file in need.artifacts.items():
            _place(bundle, below(top, name), file)
        stem, cell = _variable(posixpath.basename(need.page)), _variable(need.cell)
        by_page.setdefault(stem, {})[need.cell] = str(top)
        variables[f"UVNOTE_FILE_{stem}_{cell}"] = str(top)
        if need.page == bundle.job.page or f"UVNOTE_INPUT_{cell}" not in variables:
            variables[f"UVNOTE_INPUT_{cell}"] = str(top)
    for stem, cells in by_page.items():
        listing = folder / f".{stem}.json"
        listing.write_text(json.dumps(cells))
        variables.setdefault(f"UVNOTE_FILE_{stem}", str(listing))
    inputs = ",".join(name for name in variables if name.startswith("UVNOTE_INPUT_"))
    return variables | {"UVNOTE_INPUTS": inputs, "SITE_BUILDER_NEEDS": str(folder)}


def _variable(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())
