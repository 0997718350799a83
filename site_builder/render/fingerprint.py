"""Digests of what draws a site, so that a change to it redraws the pages."""

import functools
from importlib import metadata
from pathlib import Path

import site_builder
from site_builder.support.digests import digest_file, digest_value

_LIBRARIES = ("jinja2", "markdown-it-py", "mdit-py-plugins", "pygments", "matplotlib", "rich")


@functools.cache
def code_fingerprint() -> str:
    """Of the builder's modules, and the versions of the libraries that draw."""
    package = Path(site_builder.__file__).parent
    modules = {
        name: digest_file(path)
        for path in package.rglob("*.py")
        if not (name := path.relative_to(package).as_posix()).startswith("_harness/")
    }
    return digest_value([modules, [_version(library) for library in _LIBRARIES]])


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return ""
