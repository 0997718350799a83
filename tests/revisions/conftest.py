import pytest

from tests.revisions.history import History


@pytest.fixture
def repo(site):
    """A repository with one commit. Its page's time is in a file, so a match is exact."""
    history = History(site)
    history.measure(1.0)
    history.commit("First")
    return history
