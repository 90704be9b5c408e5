"""Brokers that are absent, mute or killed."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest
from kafka.protocol.metadata import MetadataRequest

from stream_bandit.transport.base import Connection, Unreachable
from stream_bandit.transport.kafka.config import read_settings
from stream_bandit.transport.kafka.connections import BrokerConnections
from tests.transport.helpers import CLIENTS, connected, create, reading, take, until, write
from tests.transport.secure import config_file

SLACK_S = 5  # for a busy machine; the clients' own waits are 30 seconds and more


@pytest.fixture(params=["refusing", "mute"])
def nobody(request):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if request.param == "mute":
            held.listen(100)
        yield "{}:{}".format(*held.getsockname())


@pytest.mark.parametrize(("client", "protocol"), [("kafka-python", "ssl"), ("confluent", "plaintext")])
def test_calls_name_an_unreachable_broker_in_time_and_polls_stay_silent(nobody, client, protocol, tmp_path):
    config = config_file(tmp_path / "config", {"security.protocol": protocol})
    started = time.monotonic()
    with connected(nobody, client, config, timeout_s=0.3) as transport, ThreadPoolExecutor(8) as pool:
        calls = [
            (transport.topics,),
            (transport.spans, "t"),
            (create, transport, "t"),
            (transport.send, "t", b""),
        ]
        futures = [pool.submit(*call) for call in calls]
        assert reading(transport, "t").poll(0.1) == transport.member("g", "t").poll(0) == []
        for future in futures:
            with pytest.raises(Unreachable, match=nobody):
                future.result()
    assert time.monotonic() - started < SLACK_S


def test_closing_ends_a_call_that_waits(nobody):
    with connected(nobody, timeout_s=40) as transport:
        threading.Timer(0.1, transport.close).start()
        with pytest.raises(Unreachable, match="closed"):
            transport.topics()


def test_a_dead_bootstrap_server_is_passed_over(nobody, bootstrap, name):
    with connected(f"{nobody},{bootstrap}", timeout_s=4) as transport:
        assert write(transport, create(transport, name), [b"one"]) == [0]
        assert take(reading(transport, name), 1) == [b"one"]


def test_hanging_up_on_an_unsent_request_fails_it_and_the_next_one_is_answered(bootstrap):
    """A process that stalls past a request's deadline hangs up before the request has left."""
    with closing(
        BrokerConnections(read_settings(Connection(bootstrap, None, "kafka-python", 20.0)))
    ) as brokers:

        def answered(future):
            brokers.run([future], time.monotonic() + 20)
            return future.succeeded()

        assert answered(brokers.metadata([])[1])
        node = brokers.any_node()
        assert answered(brokers.send(MetadataRequest(topics=[]), node))
        unsent = brokers.send(MetadataRequest(topics=[]), node)
        brokers.hang_up(node)
        assert answered(brokers.send(MetadataRequest(topics=[]), node))
        assert unsent.failed()


def test_every_client_carries_on_after_the_broker_is_killed(secure, name, tmp_path, caplog, capfd):
    config = config_file(tmp_path / "config", secure.login())
    with ExitStack() as stack:
        stack.callback(secure.broker.start)
        survivors, leavers = [], []
        for parts in (survivors, leavers):
            for client in CLIENTS:
                transport = stack.enter_context(connected(secure.sasl, client, config, timeout_s=3))
                topic = create(transport, f"{name}.{client}.{parts is leavers}")
                write(transport, topic, [b"before"])
                reader, member = reading(transport, topic), transport.member(topic, topic)
                assert take(reader, 1) == take(member, 1) == [b"before"]
                parts.append((transport, topic, reader, member))
        secure.broker.kill()
        with ThreadPoolExecutor(4) as pool:
            for future in [pool.submit(suffer, *part, secure.sasl) for part in survivors] + [
                pool.submit(leave, *part) for part in leavers
            ]:
                future.result()
        secure.broker.start()
        for transport, topic, reader, member in survivors:
            assert until(lambda: offsets_once_written(transport, topic)) == [1]  # noqa: B023
            assert take(reader, 1) == take(member, 1) == [b"after"]
    assert caplog.text + capfd.readouterr().err == ""


def suffer(transport, topic, reader, member, address):
    started = time.monotonic()
    receipt = transport.send(topic, b"lost")
    assert reader.poll(0.3) == member.poll(0.3) == []
    for call in (lambda: transport.spans(topic), receipt.wait):
        with pytest.raises(Unreachable, match=address):
            call()
    assert receipt.done()
    assert time.monotonic() - started < 3 + SLACK_S


def leave(transport, topic, reader, member):
    started = time.monotonic()
    transport.send(topic, b"lost")
    member.commit({0: 1})
    transport.close()
    assert time.monotonic() - started < SLACK_S


def offsets_once_written(transport, topic):
    with suppress(Unreachable):
        return write(transport, topic, [b"after"])
