"""What only a real broker and other people's producers can show."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import Producer
from kafka import KafkaConsumer, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import TopicSpec, Unreachable
from stream_bandit.transport.kafka import tuning
from stream_bandit.transport.scan import Scanner
from tests.support.waiting import wait_until
from tests.transport.helpers import administrator, connected, create, numbers, reading, take, until, write

COMPACT_AT_ONCE = {
    "cleanup_policy": "compact",
    "segment_ms": "100",
    "min_cleanable_dirty_ratio": "0.01",
    "delete_retention_ms": "100",
}


def whole(transport, topic):
    with closing(Scanner(transport)) as scanner:
        return [record.value for record in scanner.read(topic, 0, *transport.spans(topic)[0])]


def transactional(bootstrap, name):
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": name, "log_level": 0})
    producer.init_transactions(60)
    return producer


def begin(producer, topic, value):
    producer.begin_transaction()
    producer.produce(topic, value, value)
    producer.flush(60)


@pytest.fixture(scope="module")
def writer(bootstrap):
    with connected(bootstrap) as transport:
        yield transport


@pytest.fixture(scope="module")
def compressed(bootstrap, writer):
    topic = create(writer, f"codecs-{time.time_ns()}")
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        producer = Producer({"bootstrap.servers": bootstrap, "compression.type": codec})
        producer.produce(topic, codec.encode() * 1000)
        assert producer.flush(60) == 0
    return topic


def test_all_four_codecs_are_read(kafka, compressed):
    assert whole(kafka, compressed) == [b"gzip" * 1000, b"snappy" * 1000, b"lz4" * 1000, b"zstd" * 1000]


def test_only_committed_records_are_read_and_markers_move_the_position(kafka, bootstrap, name):
    create(kafka, name)
    producer = transactional(bootstrap, name)
    for value in (b"aborted", b"committed", b"aborted too"):
        begin(producer, name, value)
        (producer.commit_transaction if value == b"committed" else producer.abort_transaction)(60)
    begin(producer, name, b"open")
    until(lambda: kafka.spans(name) == {0: (0, 6)})  # three records and three markers
    assert whole(kafka, name) == [b"committed"]
    reader = reading(kafka, name, 5)
    [batch] = until(lambda: reader.poll(1))
    assert (list(batch.records), batch.position) == ([], 6)


@pytest.fixture(scope="module")
def emptied(bootstrap, writer):
    """A topic with the empty control batch that compaction leaves of an abandoned transaction."""
    topic = create(writer, f"emptied-{time.time_ns()}", **COMPACT_AT_ONCE)
    begin(transactional(bootstrap, topic), topic, b"abandoned")
    transactional(bootstrap, topic)

    at = TopicPartition(topic, 0)

    def trips_the_stock_consumer():
        last = writer.send(topic, b"kept", b"key").wait()  # rolls the segment, so that it can be compacted
        with closing(KafkaConsumer(bootstrap_servers=bootstrap, isolation_level="read_committed")) as stock:
            stock.assign([at])
            stock.seek(at, 0)
            try:
                until(lambda: any(record.offset == last for record in stock.poll(200).get(at, ())))
            except RuntimeError:
                return True

    wait_until(trips_the_stock_consumer, "compaction", timeout=120, interval=0.3)
    return topic


def test_an_empty_control_batch_is_passed(kafka, emptied):
    assert set(whole(kafka, emptied)) == {b"kept"}


def test_keys_go_where_the_java_client_puts_them(kafka, name):
    # The hashes are those of Apache Kafka's own test of murmur2.
    hashes = {
        b"21": -973932308,
        b"foobar": -790332482,
        b"a-little-bit-long-string": -985981536,
        b"abc": 479470107,
    }
    create(kafka, name, 7)
    reader, found = kafka.reader(follow=True), {}
    for partition in range(7):
        reader.seek(name, partition, 0)
    for key in hashes:
        kafka.send(name, b"", key).wait()
    until(
        lambda: (
            found.update((r.key, b.partition) for b in reader.poll(1) for r in b.records) or len(found) == 4
        )
    )
    assert found == {key: (value & 0x7FFFFFFF) % 7 for key, value in hashes.items()}


def test_a_refused_record_does_not_cost_the_writes_to_other_topics(kafka, name):
    small, other = create(kafka, f"{name}.small", max_message_bytes="1000"), create(kafka, f"{name}.other")
    write(kafka, small, [b"fits"])
    write(kafka, other, [b"first"])
    refused = kafka.send(small, b"x" * 5000)
    offsets = []
    while not refused.done() or len(offsets) < 20:
        offsets += write(kafka, other, [b"%d" % len(offsets)])
    with pytest.raises(StreamBanditError, match=f"{small}.*too large"):
        refused.wait()
    assert offsets == list(range(1, len(offsets) + 1))


def test_closing_from_another_thread_ends_the_polls(kafka, name):
    write(kafka, create(kafka, name), [b"one"])
    consumers = [reading(kafka, name), kafka.member(name, name)]
    assert [take(consumer, 1) for consumer in consumers] == [[b"one"]] * 2
    with ThreadPoolExecutor(2) as pool:
        polls = [pool.submit(consumer.poll, 120) for consumer in consumers]
        until(lambda: all(poll.running() for poll in polls))
        kafka.close()
        assert [poll.result(30) for poll in polls] == [[], []]


def test_too_many_replicas_are_refused_with_the_brokers_reason(writer, name):
    with pytest.raises(StreamBanditError, match=f"cannot create {name}.*replication factor of 99") as raised:
        writer.create([TopicSpec(name, 1)], 99)
    assert not isinstance(raised.value, Unreachable)


def test_racing_processes_all_get_their_topics(bootstrap, name):
    def race(_):
        with connected(bootstrap) as transport:
            transport.create([TopicSpec(f"{name}.{i}", 1) for i in range(3)])
            return write(transport, f"{name}.2", [b"x"])[0]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(race, range(4))) == [0, 1, 2, 3]


def test_a_member_that_is_slow_to_poll_still_takes_part_in_a_rebalance(writer, bootstrap, name):
    """The second member is given nothing until the first has joined again, or has been thrown out."""
    write(writer, create(writer, name, 2), numbers(2))
    slow = writer.member(name, name)
    take(slow, 2)
    other = writer.member(name, name)
    until(lambda: [other.poll(0.1), other.assigned()][1])
    assert len(other.assigned()) == 1
    with administrator(bootstrap) as admin:
        assert len(admin.describe_groups([name])[name]["members"]) == 2
    slow.close()
    other.close()


def test_a_member_takes_added_partitions_however_long_the_rebalance_lasts(
    writer, bootstrap, name, monkeypatch
):
    def slowly(*args):
        time.sleep(0.5)
        return assign(*args)

    assign = RangePartitionAssignor().assign
    monkeypatch.setattr(RangePartitionAssignor, "assign", staticmethod(slowly))
    monkeypatch.setattr(tuning, "METADATA_AGE_MS", 200)
    write(writer, create(writer, name), [b"old"])
    with closing(writer.member(name, name)) as member:
        take(member, 1)
        with administrator(bootstrap) as admin:
            admin.create_partitions({name: 2})
        wait_until(lambda: member.poll(0.1) or member.assigned() == {0, 1}, timeout=30)


def test_a_member_that_is_no_longer_polled_leaves_and_joins_again_when_it_is(
    writer, bootstrap, name, monkeypatch
):
    write(writer, create(writer, name), [b"one"])
    with closing(writer.member(name, name)) as member, administrator(bootstrap) as admin:
        take(member, 1)
        with monkeypatch.context() as patch:
            patch.setattr("stream_bandit.transport.kafka.membership._ABANDONED_MS", 0)
            until(lambda: not admin.describe_groups([name])[name]["members"])
        write(writer, name, [b"two"])
        until(lambda: [member.poll(0.1), admin.describe_groups([name])[name]["members"]][1])
        write(writer, name, [b"three"])
        until(lambda: b"three" in take(member, 1))
