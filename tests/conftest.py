import atexit
import gc
import os
import random
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

try:
    from hypothesis import HealthCheck, settings
    from hypothesis.internal.conjecture import providers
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
    # It would also draw the literals of whichever of our modules earlier tests have imported.
    providers._get_local_constants = lambda: providers._local_constants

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

# Nothing that a test stores need outlast a power cut, and each flush waits for the disk.
os.fsync = lambda _: None

# Triton would list each of its frozen objects as a leak.
atexit.register(gc.unfreeze)

_SLOWEST_FIRST = ("fleet", "browser", "catalogue", "matches", "building", "starter", "manual")


def _folder(item):
    return item.path.relative_to(Path(__file__).parent).parts[0]


def _group(item):
    """Tests that share the cluster or Chromium stay together. Others go by their file."""
    if item.get_closest_marker("ray"):
        return "ray"
    if _folder(item) == "browser" and "firefox" not in item.fixturenames:
        return "chromium"
    return f"{_folder(item)}.{item.path.stem}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Deal out whole files, and leave short ones for last so that the workers end together."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return
    ranks = {folder: rank for rank, folder in enumerate(_SLOWEST_FIRST)}
    items.sort(key=lambda item: ranks.get(_folder(item), len(ranks)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))


def pytest_runtest_setup():
    # The harness collects garbage after each workload, which need not walk all of torch.
    gc.collect()
    gc.freeze()
    # What a test draws must not depend on which tests its worker ran before it.
    random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


@pytest.fixture(autouse=True)
def _idle_machine(request):
    """The harness in this process sees no other work, and its own draws are seeded."""
    marks = {mark.name for mark in request.node.iter_markers()}
    with pytest.MonkeyPatch.context() as patch:
        if "torch" in marks and not marks & {"alone", "gpu"} and find_spec("torch"):
            from kernels_benchmark_tools.devices.contention import Contention
            from kernels_benchmark_tools.devices.cpu import Cpu
            from kernels_benchmark_tools.sampler import chance

            patch.setattr(Contention, "share_lost_since", lambda *_: 0.0)
            patch.setattr(Cpu, "watch", lambda _: list)
            patch.setattr(chance, "getrandbits", random.Random(0).getrandbits)
        yield


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def site(tmp_path, shared_cache):
    from tests.support import Sandbox

    return Sandbox(tmp_path / "project", shared_cache)
