import pytest

from tests.capture.http.fixtures import pools, server, session_server, warm

__all__ = ["pools", "server", "session_server", "warm"]


@pytest.fixture(autouse=True)
def _warm(request, warm):
    """Without a provider's client loaded, which would count as being in use."""
    if "cold" not in request.fixturenames:
        warm("http", "httpx", "httpx2", "requests")


@pytest.fixture
def cold():
    """The test starts its runs as a command does."""
