"""Faults of the stock kafka-python. When one of these fails, remove the workaround that it names."""

import random
import sys
import time
from contextlib import closing

import pytest
from kafka.errors import KafkaConnectionError
from kafka.net.compat import KafkaNetClient
from kafka.record import _crc32c, default_records

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import Connection
from stream_bandit.transport.connect import connect
from stream_bandit.transport.kafka import connections
from stream_bandit.transport.kafka.config import read_settings
from stream_bandit.transport.kafka.probe import check_protocol
from tests.transport.helpers import until
from tests.transport.secure import config_file


def test_use_fast_checksums_is_needed(offline_cli):
    code = "import sys; sys.modules['crc32c'] = None; from kafka.record import util as u; "
    code += "assert u.calc_crc32c.__defaults__ == (u.crc32c_py,)"
    stock = offline_cli.spawn_program(sys.executable, "-c", code)
    assert stock.wait() == 0, stock


def test_checksums_are_computed_in_c_and_are_right():
    import google_crc32c

    connect(Connection("127.0.0.1:1")).close()  # which reaches no broker
    assert google_crc32c.implementation == "c"
    assert default_records.calc_crc32c.__module__.startswith("stream_bandit")
    assert default_records.calc_crc32c(memoryview(b"123456789")) == 0xE3069283  # the standard's check value
    data = memoryview(bytearray(random.Random(1).randbytes(5000)))[21:]
    assert default_records.calc_crc32c(data) == _crc32c.crc(data)


def test_net_client_is_needed():
    with closing(KafkaNetClient(bootstrap_servers="127.0.0.1:1", allow_auto_create_topics=False)) as client:
        assert client.cluster.config["allow_auto_create_topics"]


@pytest.fixture
def wrong_password(secure, tmp_path):
    config = config_file(tmp_path / "config", secure.login() | {"sasl.password": "wrong"})
    return read_settings(Connection(secure.sasl, config, timeout_s=60))


def test_the_probes_login_is_needed_by_a_client_too_busy_to_read_before_the_hang_up(wrong_password):
    def missed():
        with closing(connections.BrokerConnections(wrong_password)) as brokers:
            node, answer = brokers.metadata([])
            while not answer.is_done:
                time.sleep(0.2)
                brokers.run([answer], 0)
            return isinstance(answer.exception, KafkaConnectionError) and brokers.address(node)

    address = until(missed)
    with pytest.raises(StreamBanditError, match=r"wrong sasl\.username or sasl\.password"):
        until(lambda: check_protocol(wrong_password, address))
