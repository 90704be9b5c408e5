import pytest

from stream_bandit.transport.embedded import EmbeddedTransport
from tests.transport.helpers import CLIENTS, connected
from tests.transport.secure import secure_broker


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def kafka(bootstrap, client):
    with connected(bootstrap, client) as transport:
        yield transport


@pytest.fixture(params=["embedded", *(pytest.param(name, marks=pytest.mark.broker) for name in CLIENTS)])
def transport(request):
    if request.param == "embedded":
        yield EmbeddedTransport()
    else:
        with connected(request.getfixturevalue("bootstrap"), request.param) as transport:
            yield transport


@pytest.fixture(scope="session")
def secure(java, tmp_path_factory):
    """A broker with TLS, SASL and ACLs. Tests may restart it."""
    with secure_broker(tmp_path_factory.mktemp("secure")) as broker:
        yield broker
