import os
import signal
import sys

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

# Without bytecode, each new Python takes twice as long to import the builder or torch.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

if "PIP_FIND_LINKS" in os.environ:
    os.environ.setdefault("UV_FIND_LINKS", ",".join(os.environ["PIP_FIND_LINKS"].split()))

# Two workers whose threads each spin on every core would starve one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def site(tmp_path, shared_cache):
    from tests.support import Sandbox

    return Sandbox(tmp_path / "project", shared_cache)
