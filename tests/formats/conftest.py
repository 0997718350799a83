import pytest

from tests.formats.desk import Desk, serve


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("SITE_BUILDER_CACHE_DIR", str(tmp_path / "cache"))
    return Desk(tmp_path / "project")


@pytest.fixture
def other(desk, tmp_path):
    """A second project."""
    return Desk(tmp_path / "other")


@pytest.fixture
def web(tmp_path, monkeypatch):
    """The address of a loopback server for the test's folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(tmp_path) as address:
        yield address
