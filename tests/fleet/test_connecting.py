import os
import subprocess
import sys
import zipfile
from importlib.metadata import distribution

import pytest
from uv import find_uv_bin

from site_builder.execute.remote.payload import PACKAGES
from tests.fleet.cluster import LOOPBACK

pytestmark = pytest.mark.ray
# The nodes then cannot take the driver's compiled packages, and the driver has no index.
OTHER_PLATFORM = """
import os
from site_builder.execute.remote import boot
boot.platform_tag = lambda: "3.11-aarch64-apple-darwin"
os.environ["UV_NO_CACHE"] = os.environ["UV_OFFLINE"] = "1"
"""


@pytest.fixture(autouse=True)
def _one_page_and_no_lasting_nodes(site, cluster):
    site.page("a")
    yield
    cluster.remove_workers()


def before_main(site, code):
    site.command[-2:] = ["-c", f"{code}\nfrom site_builder.cli import main\nmain()"]


def test_the_cluster_listens_on_loopback_alone(cluster):
    listing = subprocess.run([*cluster.enter, "ss", "-Hltn"], capture_output=True, text=True)
    addresses = [line.split()[3] for line in listing.stdout.splitlines()]
    assert addresses
    assert all(LOOPBACK in address for address in addresses), addresses


def test_a_cluster_without_workers_is_refused(site):
    site.build_on_ray(status=2)
    assert "no working node with a CPU" in site.said


def test_a_missing_ray_names_the_extra(site):
    before_main(site, "import sys; sys.modules['ray'] = None")
    site.build_on_ray(status=2)
    assert "site-builder[ray]" in site.said


@pytest.mark.parametrize("address", ["local", f"{LOOPBACK}:x", "[", f"ray://{LOOPBACK}:10001"])
def test_what_is_no_address_is_refused(site, address):
    assert "not a cluster's address" in site.run("build", "--ray", address, status=2)


def test_a_closed_port_is_named(site):
    assert "Nothing answers there" in site.run("build", "--ray", f"{LOOPBACK}:9", status=2)


def test_a_port_that_is_not_ray_is_named(site):
    before_main(site, f"import socket; silent = socket.create_server(('{LOOPBACK}', 7000))")
    site.env["RAY_py_gcs_connect_timeout_s"] = "1"
    said = site.run("build", "--ray", f"{LOOPBACK}:7000", status=2)
    assert "Check that this is a running head" in said


@pytest.mark.parametrize("token", ["0" * 64, None])
def test_a_wrong_or_missing_token_says_where_it_goes(site, token):
    site.env["HOME"] = str(site.root)
    del site.env["RAY_AUTH_TOKEN_PATH"]
    if token:
        site.write(".ray/auth_token", token)
    site.build_on_ray(status=2)
    assert "token is missing or wrong" in site.said


def test_a_driver_that_is_no_node_is_told_to_join(site):
    """Ray looks for its node among the processes that it can see."""
    site.command[:0] = ["unshare", "--pid", "--fork", "--mount-proc"]
    site.env["RAY_gcs_server_request_timeout_seconds"] = "3"
    site.build_on_ray(status=2)
    assert "not a node of that cluster" in site.said


def test_another_version_of_ray_names_both(site):
    before_main(site, "import ray; ray.__version__ = '2.0.1'")
    site.build_on_ray(status=2)
    assert "Ray: 2.0.1" in site.said
    assert f"Ray: {distribution('ray').version}" in site.said


def test_a_driver_under_uv_run_sends_nothing_of_its_project(site, cluster):
    cluster.add()
    uv = [find_uv_bin(), "run", "--no-project", "--offline", "--python", sys.executable]
    site.command[:0] = uv
    assert site.build("--ray", "auto") == ["a"]
    assert not list(cluster.root.glob("ray/session_*/runtime_resources/working_dir_files/*"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may raise a priority")
def test_a_cell_runs_at_the_priority_of_its_node(site, cluster):
    cluster.add(RAY_worker_niceness=str(os.nice(0) + 1))
    site.page("a", "import os; print(os.nice(0))")
    site.build_on_ray()
    assert int(site.file("a")) == os.nice(0)


def test_a_node_of_another_platform_installs_from_its_index_once(site, cluster):
    wheels = [repack(name, site.signals) for name in PACKAGES]
    [node] = cluster.add(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(site.signals))
    node.forget_worker()
    before_main(site, OTHER_PLATFORM)
    assert site.build_on_ray() == ["a"]
    for wheel in wheels:
        wheel.unlink()
    assert site.build_on_ray("--rerun") == ["a"]


def test_such_a_node_without_an_index_is_named(site, cluster):
    [node] = cluster.add(PIP_INDEX_URL=f"http://{LOOPBACK}:9/simple")
    node.forget_worker()
    before_main(site, OTHER_PLATFORM)
    site.build_on_ray(status=2)
    assert f"Ray node {node.name} cannot run cells" in site.said
    assert "neither machine could install them from a package index" in site.said
    assert [path.name[:5] for path in (node.cache / "worker").iterdir()] == ["code-"]


def repack(name, folder):
    """A wheel of an installed package, since the namespace has no index."""
    found = distribution(name)
    stem = f"{name.replace('-', '_')}-{found.version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file in found.files:
            if file.suffix != ".pyc":
                is_script = ".." in file.parts
                wheel.write(
                    file.locate(), f"{stem}.data/scripts/{file.name}" if is_script else file
                )
    return path
