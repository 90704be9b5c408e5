"""Faults of the stock kafka-python. When one of these fails, remove the workaround that it names."""

from contextlib import closing, suppress

import pytest
from kafka import KafkaProducer, errors
from kafka.net.compat import KafkaNetClient

from stream_bandit.transport.kafka import workarounds
from tests.transport.helpers import administrator, connected, create, until


@pytest.fixture
def topics(bootstrap):
    with connected(bootstrap) as transport:
        yield transport


@pytest.fixture
def stock(bootstrap):
    producer = KafkaProducer(bootstrap_servers=bootstrap)
    yield producer
    workarounds.close_at_once(producer)


def reject_a_record(producer, topic):
    with pytest.raises(errors.InvalidRecordError):
        producer.send(topic, b"a compacted topic needs a key").get(60)


def test_survive_rejections_is_needed(stock, topics, name):
    reject_a_record(stock, create(topics, name, cleanup_policy="compact"))
    with pytest.raises(errors.KafkaError) as raised:
        stock.send(name, b"a good record", b"key").get(60)
    assert not isinstance(raised.value, errors.KafkaTimeoutError)


def test_is_broken_is_needed(stock, topics, name):
    def public_state():
        values = {name: getattr(stock, name) for name in dir(stock) if not name.startswith("_")}
        return {name: repr(value) for name, value in values.items()}

    healthy = public_state()
    assert not workarounds.is_broken(stock)
    reject_a_record(stock, create(topics, name, cleanup_policy="compact"))
    until(lambda: workarounds.is_broken(stock))
    assert public_state() == healthy
    assert not [name for name in healthy if any(word in name for word in ("error", "fatal", "broken"))]


def test_refresh_partitions_is_needed(stock, topics, bootstrap, name):
    assert stock.partitions_for(create(topics, name)) == {0}
    with administrator(bootstrap) as admin:
        admin.create_partitions({name: 2})
    until(lambda: len(topics.spans(name)) == 2)
    assert stock.partitions_for(name) == {0}
    until(lambda: workarounds.refresh_partitions(stock) or stock.partitions_for(name) == {0, 1})


def test_close_at_once_is_needed(stock, topics, bootstrap, name):
    stock.partitions_for(create(topics, name))
    with administrator(bootstrap) as admin:
        admin.delete_topics([name])
    until(lambda: name not in topics.topics())
    with suppress(errors.KafkaTimeoutError):
        stock.send(name, b"never acknowledged")
    with pytest.raises(errors.KafkaTimeoutError):
        stock.close(timeout=0.01)


def test_net_client_is_needed():
    with closing(KafkaNetClient(bootstrap_servers="127.0.0.1:1", allow_auto_create_topics=False)) as client:
        assert client.cluster.config["allow_auto_create_topics"]
