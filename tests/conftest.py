import gc
import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

try:
    from hypothesis import HealthCheck, settings
except ImportError:  # `make gpu-check` runs in a vendor's Python, which may have pytest alone.
    pass
else:
    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, which commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# As in the Makefile, for a pytest that is started by hand.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

if "PIP_FIND_LINKS" in os.environ:
    os.environ.setdefault("UV_FIND_LINKS", ",".join(os.environ["PIP_FIND_LINKS"].split()))

# Workers whose threads each spin on every core would starve one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

if find_spec("jinja2"):
    from tests import compiled_templates

    compiled_templates.share()

# Each of these folders shares a cluster or a browser, so one worker takes it whole.
_WHOLE = ("fleet", "browser")
_SLOWEST_FIRST = (*_WHOLE, "catalogue", "building", "starter", "manual", "matches")


def _folder(item):
    return item.path.relative_to(Path(__file__).parent).parts[0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Deal out whole files, and leave short ones for last so that the workers end together."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return
    ranks = {folder: rank for rank, folder in enumerate(_SLOWEST_FIRST)}
    items.sort(key=lambda item: ranks.get(_folder(item), len(ranks)))
    for item in items:
        folder = _folder(item)
        name = folder if folder in _WHOLE else f"{folder}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(name))


def pytest_runtest_setup():
    """The harness collects garbage after each workload, which need not walk all of torch."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def site(tmp_path, shared_cache):
    from tests.support import Sandbox

    return Sandbox(tmp_path / "project", shared_cache)
