"""What a process with very many topics sends to the broker, and how its writes survive lost answers."""

import random
from contextlib import suppress

import pytest
from kafka import errors
from kafka.future import Future

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import TopicMissing, TopicSpec
from stream_bandit.transport.kafka import admin
from stream_bandit.transport.kafka.connections import BrokerConnections
from tests.transport.helpers import connected, create, numbers, reading, take, until, write


@pytest.fixture
def python(bootstrap, name):
    with connected(bootstrap) as transport:
        yield transport
    with connected(bootstrap) as transport:
        transport.delete(*(topic for topic in transport.topics() if topic.startswith(name)))


@pytest.fixture
def requests(monkeypatch):
    """Every request that is sent. A test may set `tamper`, which is called before each."""

    class Requests(list):
        tamper = None

        def of(self, kind):
            return [request for request in self if type(request).__name__ == f"{kind}Request"]

    sent, send = Requests(), BrokerConnections.send

    def spy(brokers, request, node):
        sent.append(request)
        return (sent.tamper or send)(brokers, request, node)

    sent.send = send
    monkeypatch.setattr(BrokerConnections, "send", spy)
    return sent


def test_topics_are_made_read_and_deleted_by_the_batch(python, requests, name, monkeypatch):
    monkeypatch.setattr(admin, "_WRITE_BATCH", 8)
    names = [f"{name}.{number}" for number in range(20)]
    python.create([TopicSpec(topic, 1) for topic in names])
    assert [len(request.topics) for request in requests.of("CreateTopics")] == [8, 8, 4]
    requests.clear()
    assert list(python.spans_of(names).values()) == [{0: (0, 0)}] * 20
    assert python.describe_all(names).keys() == set(names)
    assert len(requests) == 5
    python.delete(*names)
    assert python.describe_all(names) == {}


def test_a_write_to_one_more_topic_asks_about_that_topic_alone(python, requests, name):
    names = [f"{name}.{number}" for number in range(5)]
    python.create([TopicSpec(topic, 1) for topic in names])
    for topic in names:
        requests.clear()
        write(python, topic, [b"x"])
        assert {asked.name for request in requests.of("Metadata") for asked in request.topics} == {topic}


def test_a_deleted_topic_fails_its_own_writes_and_no_others(python, bootstrap, requests, name):
    doomed, kept = create(python, f"{name}.doomed"), create(python, f"{name}.kept")
    write(python, doomed, [b"x"])
    with connected(bootstrap) as other:
        other.delete(doomed)
    requests.clear()
    lost, offsets = python.send(doomed, b"x"), []
    until(lambda: offsets.extend(write(python, kept, [b"x"])) or lost.done())
    with pytest.raises(TopicMissing, match=doomed):
        lost.wait()
    offsets += write(python, kept, [b"x"])
    assert offsets == list(range(len(offsets)))
    assert not requests.of("InitProducerId"), "the writer was replaced"


def listed(fetch):
    return sum(len(topic.partitions) for topic in fetch.topics)


def test_idle_partitions_are_not_listed_again_and_a_lost_session_is_made_anew(python, requests, name):
    reader = python.reader(follow=True)
    create(python, name, 40)
    for partition in range(40):
        reader.seek(name, partition, 0)
    until(lambda: reader.poll(0.1) or 0 in map(listed, requests.of("Fetch")))
    requests.clear()
    write(python, name, [b"one"], 7)
    assert take(reader, 1) == [b"one"]
    until(lambda: reader.poll(0.1) or sum(map(listed, requests.of("Fetch"))))
    assert sum(map(listed, requests.of("Fetch"))) == 1

    def evicted(brokers, request, node):
        if type(request).__name__ == "FetchRequest":
            request.session_id, requests.tamper = 1, None
        return requests.send(brokers, request, node)

    requests.tamper = evicted
    until(lambda: reader.poll(0.1) or listed(requests.of("Fetch")[-1]) == 40)
    write(python, name, [b"two"], 7)
    assert take(reader, 1) == [b"two"]


def test_a_busy_partition_leaves_the_crowd_and_returns_with_no_record_lost_or_repeated(
    python, requests, name, monkeypatch
):
    monkeypatch.setattr("stream_bandit.transport.kafka.reader._CROWD", 16)
    reader = python.reader(follow=True)
    create(python, name, 20)
    for partition in range(20):
        reader.seek(name, partition, 0)
    for value in numbers(5):
        write(python, name, [value], 3)
        assert take(reader, 1) == [value]
    assert any(listed(fetch) == 1 and fetch.session_epoch == -1 for fetch in requests.of("Fetch"))
    monkeypatch.setattr("stream_bandit.transport.kafka.reader._BUSY_S", 0)
    for value in numbers(5, 8):
        write(python, name, [value], 3)
        assert take(reader, 1) == [value]
        requests.clear()
    until(lambda: reader.poll(0.1) or requests.of("Fetch"))
    assert all(fetch.session_epoch > 0 for fetch in requests.of("Fetch"))


@pytest.mark.parametrize("seed", range(3))
def test_lost_requests_and_lost_answers_neither_repeat_nor_reorder_a_write(python, requests, name, seed):
    draw, faults = random.Random(seed), []

    def flaky(brokers, request, node):
        if type(request).__name__ != "ProduceRequest" or len(faults) >= 6 or draw.random() < 0.4:
            return requests.send(brokers, request, node)
        faults.append(request)
        lost = Future()
        if len(faults) % 3:
            requests.send(brokers, request, node).add_both(
                lambda _: lost.failure(errors.KafkaConnectionError())
            )
            return lost
        return lost.failure(errors.KafkaConnectionError())

    create(python, name)
    requests.tamper, values, offsets = flaky, [], []
    while len(faults) < 6:
        more = numbers(len(values), len(values) + draw.randint(1, 50))
        values, offsets = values + more, offsets + write(python, name, more)
    assert offsets == list(range(len(values)))
    assert python.spans(name) == {0: (0, len(values))}
    assert take(reading(python, name), len(values)) == values


def test_one_refused_record_in_a_batch_is_the_only_one_lost(python, name):
    create(python, name, max_message_bytes="2000")
    values = [b"x" * (3000 if number == 70 else 100) for number in range(200)]
    receipts, offsets = [python.send(name, value) for value in values], {}
    for number, receipt in enumerate(receipts):
        with suppress(StreamBanditError):
            offsets[number] = receipt.wait()
    assert list(offsets) == [number for number in range(200) if number != 70]
    assert list(offsets.values()) == list(range(199))
