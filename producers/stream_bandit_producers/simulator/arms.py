"""The thread that keeps the truth up to date, so that serving an order never waits on the arms topic."""

import threading
import time
from contextlib import closing

from stream_bandit.limits import Limits
from stream_bandit.transport.base import Batch, Transport
from stream_bandit.transport.follow import Follower, Subscription
from stream_bandit.transport.outage import Outage
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.arms import parse_arm
from stream_bandit.wire.base import Rejected
from stream_bandit.wire.stamps import ArmRecord, Stamp
from stream_bandit_producers.simulator.truth import TrueMeans
from stream_bandit_producers.skipped import SkippedRecords

_POLL_S = 0.1
_CHECK_S = 5.0


class TrueMeansReader:
    def __init__(self, transport: Transport, topics: Topics, limits: Limits, skipped: SkippedRecords) -> None:
        self._topics, self._limits, self._skipped = topics, limits, skipped
        self._follower = Follower(transport)
        self._arms = Subscription(self._follower, topics.arms, self._take)
        self._thread = threading.Thread(target=self._run, name="arms", daemon=True)
        self._closed = threading.Event()
        self._request: threading.Event | None = None
        self._refreshed_for: threading.Event | None = None
        self._check_at = 0.0
        self._failure: Exception | None = None
        self.truth = TrueMeans(limits.max_retirements)
        self.caught_up = False
        self.outage = Outage()

    def start(self) -> None:
        self._thread.start()

    def catch_up(self) -> threading.Event:
        """An event that is set once the truth covers all that the topic holds now. One request at a time."""
        self._request = request = threading.Event()
        return request

    def check(self) -> None:
        """Raise what ended the thread, such as a deleted topic."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1.0)  # in an outage, closing the transport is what frees it

    def _run(self) -> None:
        try:
            with closing(self._follower):
                self.outage.repeat(self._step, self._closed)
        except Exception as error:
            self._failure = error

    def _step(self) -> None:
        request, arms = self._request, self._arms
        if time.monotonic() >= self._check_at or request is not self._refreshed_for or arms.ends is None:
            arms.refresh()
            self._follower.transport.spans(self._topics.pulls)  # a member is silent about a deleted topic
            self._refreshed_for, self._check_at = request, time.monotonic() + _CHECK_S
        if request is None or request.is_set() or not arms.caught_up:
            self._follower.poll(_POLL_S)
            self.truth.settle()
        if arms.caught_up:
            self.caught_up = True
            if request is not None:
                request.set()

    def _take(self, batch: Batch) -> None:
        for record in batch.records:
            try:
                arm, payload = parse_arm(record.key, record.value, self._limits)
            except Rejected as fault:
                self._skipped.add("arms", batch.topic, batch.partition, record.offset, fault)
            else:
                self.truth.update(
                    ArmRecord(arm, payload, Stamp(batch.partition, record.offset, record.timestamp))
                )
