"""What every replica follows in full: the status record, the arms, and all replicas' `served` reports."""

import logging
import time
from contextlib import closing, suppress

from stream_bandit.limits import Limits
from stream_bandit.transport.base import Batch, OffsetOutOfRange, TopicMissing, Transport
from stream_bandit.transport.scan import Scanner
from stream_bandit.transport.status import newest_status, read_status
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.arms import parse_arm
from stream_bandit.wire.base import Rejected
from stream_bandit.wire.rewards import parse_reports
from stream_bandit.wire.status import Status
from stream_bandit_producers.gateway.arms import Arms
from stream_bandit_producers.gateway.desk import Desk
from stream_bandit_producers.gateway.health import Health

log = logging.getLogger(__name__)

_POLL_S = 0.2
_LOOK_EVERY_S = 1.0
_REST_S = 0.03  # or every reward of every replica would cost each of them a fetch
# How far back a start reads NAME.rewards. Orders take turns, so each one's latest `served` is recent.
REWARDS_LOOKBACK = 20_000

Positions = dict[tuple[str, int], int]


class Watcher:
    def __init__(
        self, transport: Transport, topics: Topics, limits: Limits, desk: Desk, health: Health
    ) -> None:
        self._transport, self._topics, self._limits = transport, topics, limits
        self._desk, self._health = desk, health
        self._reader = transport.reader(follow=True)
        self._arms_topic = topics.arms
        self._newest: Status | None = None
        self._read: Positions = {}
        self._look_at = 0.0
        # End offsets to reach, and the orders whose arms seemed retired before those were taken.
        self._goal: tuple[Positions, list[str]] | None = None
        # The leaders at the start that the arms topic has not shown yet, and whether it has lost records.
        self._unmet: set[str] | None = None
        self._compacted = False

    def step(self) -> None:
        if self._unmet is None:
            self._unmet = self._leaders()
        if time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_EVERY_S
            self._look()
        if self._goal is None:
            time.sleep(_REST_S)
        try:
            batches = self._reader.poll(_POLL_S)
        except OffsetOutOfRange as lost:  # routine on NAME.status, which its owner trims
            self._start_over(lost.topic)
            return
        for batch in batches:
            if batch.topic == self._arms_topic:
                offsets = batch.position - self._read.get((batch.topic, batch.partition), batch.position)
                self._compacted |= offsets > len(batch.records)
            self._read[batch.topic, batch.partition] = batch.position
            self._absorb(batch)
        self._follow_consumers_arms()
        self._check_goal()

    def close(self) -> None:
        self._reader.close()

    def _leaders(self) -> set[str]:
        with closing(Scanner(self._transport)) as scanner:
            status = read_status(self._transport, scanner, self._topics.status)
        if status is None or status.champion is None:
            return set()
        return {status.champion, *(other.arm for other in status.runners_up)}

    def _look(self) -> None:
        """Take fresh end offsets, which also finds new partitions and shows that the broker is there."""
        desk = self._desk
        with desk.lock:
            orphans = desk.book.sweep(time.time() * 1000, desk.arms.retired, desk.void_before)
        ends: Positions = {}
        for topic in (self._topics.status, self._arms_topic, self._topics.rewards):
            ends |= self._ends(topic)
        self._health.heard()
        self._goal = self._goal or (ends, orphans)

    def _ends(self, topic: str) -> Positions:
        try:
            spans = self._transport.spans(topic)
        except TopicMissing:
            self._start_over(topic)
            raise
        if any(span.end < self._read.get((topic, partition), 0) for partition, span in spans.items()):
            self._start_over(topic)  # it was made anew
        for partition, (start, end) in spans.items():
            if (topic, partition) not in self._read:
                if topic == self._topics.rewards:
                    start = max(start, end - REWARDS_LOOKBACK)
                self._reader.seek(topic, partition, start)
                self._read[topic, partition] = start
        return {(topic, partition): span.end for partition, span in spans.items()}

    def _start_over(self, topic: str) -> None:
        self._reader.drop(topic)
        self._read = {place: at for place, at in self._read.items() if place[0] != topic}
        self._goal, self._look_at = None, 0.0
        if topic == self._topics.status:
            self._newest = None  # the owner's record is always kept, and a new topic has new epochs

    def _check_goal(self) -> None:
        """`gone` waits for the goal, or an arm that was just added again would be evicted."""
        if self._goal is None:
            return
        ends, orphans = self._goal
        if all(self._read.get(place, -1) >= end for place, end in ends.items()):
            with self._desk.lock:
                self._retire_unmet()
                self._desk.book.report_gone(orphans, self._desk.arms.retired)
            self._goal = None
            self._health.caught_up.set()

    def _retire_unmet(self) -> None:
        """Compaction removes a retirement in the end, but the last status may name its arm for ever."""
        if self._unmet and self._compacted:
            for arm in self._unmet:
                self._desk.arms.update(arm, None)
        self._unmet = set()

    def _absorb(self, batch: Batch) -> None:
        if batch.topic == self._topics.status:
            if newest := newest_status(self._newest, batch.records):
                self._newest = newest
                self._desk.set_status(newest)
        elif batch.topic == self._topics.rewards:
            self._absorb_served(batch)
        else:
            self._absorb_arms(batch)

    def _absorb_arms(self, batch: Batch) -> None:
        changes = []
        for record in batch.records:
            with suppress(Rejected):  # the consumer skips it too, and reports it
                changes.append(parse_arm(record.key, record.value, self._limits))
        if self._unmet:
            self._unmet.difference_update(arm for arm, _ in changes)
        with self._desk.lock:
            for arm, payload in changes:
                self._desk.arms.update(arm, payload)

    def _absorb_served(self, batch: Batch) -> None:
        reached = [
            (order, seq + (report.get("count") or 1))
            for record in batch.records
            if b'"served"' in (record.value or b"")
            for report in parse_reports(record.value)
            if not isinstance(report, Rejected) and report.get("served")
            if (order := report.get("order")) is not None and (seq := report.get("seq")) is not None
        ]
        with self._desk.lock:
            for order_id, end in reached:
                self._desk.book.note_served(order_id, end)

    def _follow_consumers_arms(self) -> None:
        """Without --arms-topic, follow the catalogue that the consumer names, lest retirements be missed."""
        named = self._topics.arms_topic or (self._newest.arms_topic if self._newest else None)
        if named and named != self._arms_topic:
            log.info("following the arms of %s, as the consumer does", named)
            self._start_over(self._arms_topic)
            self._arms_topic = named
            with self._desk.lock:
                self._desk.arms = Arms(self._limits)
