import pytest

from stream_bandit.transport.embedded import EmbeddedTransport
from tests.serve.site import serve_in_process, worker_in_process


@pytest.fixture
def log():
    return EmbeddedTransport()


@pytest.fixture
def site(log):
    """With no worker."""
    with serve_in_process(log) as client:
        yield client


@pytest.fixture
def worker(log):
    with worker_in_process(log) as running:
        yield running
