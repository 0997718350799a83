"""A digest of the code that draws, which is an input of every page, chart and template."""

import functools
from importlib import metadata
from pathlib import Path

import site_builder
from site_builder.support.digests import digest_file, digest_value

_LIBRARIES = (
    "jinja2",
    "markdown-it-py",
    "math-core",
    "mdit-py-plugins",
    "pygments",
    "rich",
    "selectolax",
    "tinycss2",
)


@functools.cache
def code_fingerprint() -> str:
    """Of the builder's modules, and the versions of the libraries that draw."""
    package = Path(site_builder.__file__).parent
    modules = {p.relative_to(package).as_posix(): digest_file(p) for p in package.rglob("*.py")}
    return digest_value([modules, [metadata.version(library) for library in _LIBRARIES]])
