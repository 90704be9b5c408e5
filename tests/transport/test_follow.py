import pytest

from stream_bandit.transport.base import TopicMissing, TopicSpec
from stream_bandit.transport.embedded import EmbeddedTransport
from stream_bandit.transport.follow import Follower, Subscription


@pytest.fixture
def follower():
    transport = EmbeddedTransport()
    transport.create([TopicSpec("a", 1), TopicSpec("b", 1)])
    return Follower(transport)


def subscribe(follower, topic, **how):
    values = []
    subscription = Subscription(follower, topic, lambda b: values.extend(r.value for r in b.records), **how)
    subscription.refresh()
    return subscription, values


def test_it_reads_added_partitions_and_gets_past_removed_records(follower):
    subscription, values = subscribe(follower, "a")
    follower.transport.add_partitions("a", 2)
    for value, partition in [(b"removed", 0), (b"kept", 0), (b"added", 1)]:
        follower.transport.send("a", value, partition=partition)
    follower.transport.trim("a", 0, 1)
    follower.poll(0)
    assert subscription.ends is None
    subscription.refresh()
    follower.poll(0)
    assert sorted(values) == [b"added", b"kept"]
    assert subscription.caught_up


def test_a_late_subscriber_to_a_shared_topic_gets_it_whole_and_repeats_nothing_for_the_first(follower):
    first, early = subscribe(follower, "a")
    _, other = subscribe(follower, "b")
    follower.transport.send("a", b"1")
    follower.poll(0)
    _, late = subscribe(follower, "a")
    follower.transport.send("a", b"2")
    follower.poll(0)
    first.close()
    follower.transport.send("a", b"3")
    follower.poll(0)
    assert (early, late, other) == ([b"1", b"2"], [b"1", b"2", b"3"], [])


def test_a_topic_that_is_made_anew_is_read_from_its_start(follower):
    follower.transport.send("a", b"old")
    subscription, values = subscribe(follower, "a", forget=lambda: values.clear())
    follower.poll(0)
    follower.transport.delete("a")
    with pytest.raises(TopicMissing):
        subscription.refresh()
    follower.transport.create([TopicSpec("a", 1)])
    follower.transport.send("a", b"new")
    subscription.refresh()
    follower.poll(0)
    assert values == [b"new"]
