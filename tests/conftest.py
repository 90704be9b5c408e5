import signal
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.support.brokers import local_broker, require_java, shared_broker
from tests.support.processes import Cli

pytest_plugins = ["tests.support.tiers"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory):
    """The address of a real Kafka that tests share, so none may stop it."""
    with shared_broker(tmp_path_factory.mktemp("broker")) as address:
        yield address


@pytest.fixture(scope="session")
def java():
    """For a test or fixture that starts a broker of its own."""
    return require_java()


@pytest.fixture
def private_broker(java, tmp_path_factory):
    """A started `LocalBroker` that the test may kill and restart."""
    with local_broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def name():
    """An experiment that no broker has seen."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def cli(request, tmp_path):
    """Runs `stream-bandit` in `tmp_path`, against `private_broker` if the test has one, else `bootstrap`."""
    if "private_broker" in request.fixturenames:
        address = request.getfixturevalue("private_broker").bootstrap
    else:
        address = request.getfixturevalue("bootstrap")
    with Cli(tmp_path, address) as runner:
        yield runner
    for process in runner.processes:
        print(process)  # pytest shows this when the test has failed


@pytest.fixture
def offline_cli(tmp_path):
    """As `cli`, for commands that need no broker."""
    with Cli(tmp_path) as runner:
        yield runner
