"""Reading and writing topics with a bare client, so that checks do not lean on the product."""

import json
from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from tests.faults.tally import tally
from tests.support.waiting import wait_until


def read_topic(address, topic):
    with closing(KafkaConsumer(bootstrap_servers=address, fetch_max_wait_ms=20)) as consumer:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        ends, records = consumer.end_offsets(partitions), []
        while any((consumer.position(partition, 10_000) or 0) < end for partition, end in ends.items()):
            records += [record for batch in consumer.poll(200, 10_000).values() for record in batch]
        return records


def write_topic(address, topic, records):
    """(key, value) pairs."""
    with closing(KafkaProducer(bootstrap_servers=address)) as producer:
        return [sent.get(60).offset for sent in [producer.send(topic, value, key) for key, value in records]]


def orders(address, name):
    return [
        order
        for record in read_topic(address, f"{name}.pulls")
        for order in json.loads(record.value)["orders"]
    ]


def independent_totals(address, name, reward_wait_ms):
    pulls = [record.value for record in read_topic(address, f"{name}.pulls")]
    rewards = [(record.timestamp, record.value) for record in read_topic(address, f"{name}.rewards")]
    return tally(pulls, rewards, reward_wait_ms)[0]


def wait_for_pulls(process, more_than=0):
    def pulls():
        assert process.returncode is None, process
        return sum(sample.value for sample in process.scrape().find("pulls_total")) > more_than

    wait_until(pulls, lambda: f"more than {more_than} pulls from {process}", timeout=120, interval=0.05)
