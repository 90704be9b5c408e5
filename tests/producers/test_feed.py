import itertools
import threading
import time
from unittest.mock import Mock

import pytest

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import TopicSpec, Unreachable
from stream_bandit_producers.feed import Feed
from stream_bandit_producers.outbox import MOST_RECORDS, Outbox
from stream_bandit_producers.spool import spooled
from tests.producers.rig import FlakyTransport, records

ARMS = [(b"%d" % number, b'{"n":%d}' % number) for number in range(50)]


@pytest.fixture
def transport():
    transport = FlakyTransport()
    transport.create([TopicSpec("arms", 1)])
    return transport


def written(transport):
    return [(record.key, record.value) for record in records(transport, "arms")]


def test_a_lost_write_is_repeated_and_cannot_overtake_its_arms_retirement(transport):
    losses = iter([True])
    transport.loses = lambda topic: next(losses, False)
    feed = Feed(transport, "arms", threading.Event())
    assert feed.publish([(b"a", b"{}"), (b"b", b"{}"), (b"a", None)])
    assert written(transport) == [(b"b", b"{}"), (b"a", None), (b"a", b"{}"), (b"a", None)]
    assert (feed.published, feed.retired) == (2, 1)


def test_an_outage_stops_the_reading_and_a_stop_then_says_what_went_out(transport, caplog):
    stop, taken, sends = threading.Event(), itertools.count(), itertools.count()

    def loses(topic):
        if "waiting for it" in caplog.text:
            stop.set()
        return next(sends) >= 3

    transport.loses = loses
    with pytest.raises(StreamBanditError, match=r"test:1\. 3 arms went out"):
        Feed(transport, "arms", stop).publish((b"%d" % number, b"{}") for number in taken)
    assert next(taken) <= MOST_RECORDS + 5


def test_a_write_acknowledged_just_after_its_deadline_leaves_no_outage():
    transport = Mock()
    transport.send().wait.side_effect = [Unreachable("late"), 0]
    outbox = Outbox(transport, "arms")
    outbox.put(b"a", b"{}", "tag")
    assert outbox.collect(wait=True) == ["tag"]
    assert not outbox.outage and not outbox


def test_a_rate_spreads_the_arms_out(transport):
    start = time.monotonic()
    Feed(transport, "arms", threading.Event(), rate=200).publish(ARMS)
    assert time.monotonic() - start >= 49 / 200
    assert written(transport) == ARMS


def test_a_spool_keeps_the_order_or_shuffles_by_its_seed():
    def order(seed):
        with spooled(ARMS, seed) as again:
            return list(again)

    assert order(None) == ARMS != order(0) == order(0) != order(1)
    assert sorted(order(0)) == sorted(ARMS)


def test_a_refused_record_ends_the_feed_with_a_true_count(transport):
    with pytest.raises(StreamBanditError, match=r"too large\. 50 arms went out"):
        Feed(transport, "arms", threading.Event()).publish([*ARMS, (b"big", b"x" * 2_000_000)])
    assert written(transport) == ARMS
