"""Where environments live in the cache, and the names that say which job each serves.

    environments/<dependencies>-<python and uv settings>/ready
                                                        /<generation>/venv, layers/<sources>/ready

A generation is never changed once it is ready. A job holds a shared lock on the one it uses.
"""

import contextlib
import shutil
import subprocess
from pathlib import Path

from site_builder.model.job import Job, LocalSource, contents
from site_builder.model.site import Site
from site_builder.support.digests import short_digest

FOLDER, READY = "environments", "ready"
_METADATA_ENDINGS = (".toml", ".cfg", ".txt", ".in", "setup.py")


def sweep_scratch(cache: Path) -> None:
    """Remove the scratch copies of a build that was killed."""
    for folder in cache.glob("scratch/" + "[0-9a-f]" * 12):
        remove_scratch(folder)


def remove_scratch(folder: Path) -> None:
    """A cell may have left folders that cannot be written, or too deep for Python's recursion."""
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, folder], check=False, capture_output=True)


def dependencies_name(job: Job) -> str:
    """Local packages count by what decides their dependencies: their code goes in a layer."""
    options = job.options
    if options.system_env:
        return "system"
    sources = [(source.path, _metadata(source)) for source in job.local_sources]
    dependencies = sorted(job.dependencies)
    choices = [options.overrides, options.torch_backend, *sorted(job.hashes.items())]
    return short_digest([dependencies, job.uv, sources, *choices], 16)


def layer_name(job: Job) -> str:
    return short_digest([(each.path, contents(each.files)) for each in job.local_sources], 16)


def _metadata(source: LocalSource) -> dict[str, str]:
    if not source.name or "." in source.files:
        return contents(source.files)
    return {
        name: digest
        for name, digest in source.code.items()
        if name.endswith(_METADATA_ENDINGS) and ("/" not in name or "requirements" in name)
    }


def names_in_use(site: Site) -> set[str]:
    """The environments and layers with which the site's results were made."""
    runs = (latest.newest for state in site.states.values() for latest in state.latest_runs)
    return {name(run.job) for run in runs if run.job for name in (dependencies_name, layer_name)}
