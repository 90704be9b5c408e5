"""The thread that keeps the truth up to date, so that serving an order never waits on the arms topic."""

import threading
import time
from contextlib import closing

from stream_bandit.limits import Limits
from stream_bandit.transport.base import Batch, Transport, Unreachable
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.arms import parse_arm
from stream_bandit.wire.base import Rejected
from stream_bandit_producers.follow import Follower
from stream_bandit_producers.simulator.faults import Faults
from stream_bandit_producers.simulator.truth import Truth

_POLL_S = 0.1
_PROBE_S = 5.0
_RETRY_S = 0.5


class Watcher:
    def __init__(self, transport: Transport, topics: Topics, limits: Limits, faults: Faults) -> None:
        self._transport, self._topics, self._limits, self._faults = transport, topics, limits, faults
        self._thread = threading.Thread(target=self._run, name="arms", daemon=True)
        self._closed = threading.Event()
        self._request: threading.Event | None = None
        self._refreshed_for: threading.Event | None = None
        self._probe_at = 0.0
        self._failure: Exception | None = None
        self.truth = Truth(limits.max_retirements)
        self.caught_up = False
        self.outage: Unreachable | None = None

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
            with closing(Follower(self._transport, self._topics.arms)) as follower:
                while not self._closed.is_set():
                    try:
                        self._step(follower)
                        self.outage = None
                    except Unreachable as error:
                        self.outage = error
                        self._closed.wait(_RETRY_S)
        except Exception as error:
            self._failure = error

    def _step(self, follower: Follower) -> None:
        if time.monotonic() >= self._probe_at:  # a member is silent about a deleted topic
            self._transport.spans(self._topics.pulls)
            self._probe_at = time.monotonic() + _PROBE_S
        if (request := self._request) is not self._refreshed_for:
            follower.refresh()
            self._refreshed_for = request
        asked = request is not None and not request.is_set()
        if not (asked and follower.caught_up):
            for batch in follower.poll(_POLL_S):
                self._take(batch)
            self.truth.settle()
        if follower.caught_up:
            self.caught_up = True
            if request is not None:
                request.set()

    def _take(self, batch: Batch) -> None:
        for record in batch.records:
            try:
                self.truth.note(*parse_arm(record.key, record.value, self._limits))
            except Rejected as fault:
                self._faults.reject("arms", batch, record.offset, fault)
