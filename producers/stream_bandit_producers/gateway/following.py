"""What every replica follows in full: the status record, the arms, and all replicas' `served` reports."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from stream_bandit.limits import Limits
from stream_bandit.transport.base import Batch, Span
from stream_bandit.transport.follow import Follower, Subscription
from stream_bandit.transport.status import newest_status
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.arms import parse_arm
from stream_bandit.wire.base import Rejected
from stream_bandit.wire.rewards import parse_reports
from stream_bandit.wire.stamps import ArmRecord, Stamp
from stream_bandit.wire.status import Status
from stream_bandit_producers.gateway.arms import RecentArms
from stream_bandit_producers.gateway.decider import Decider

log = logging.getLogger(__name__)

# How far back a start reads NAME.rewards. Orders take turns, so each one's latest `served` is recent.
REWARDS_LOOKBACK = 20_000
_BEFORE_ALL = Stamp(-1, -1)


class ExperimentReader:
    """Keeps one experiment's decider up to date. Any number of them share a follower, and so a thread."""

    def __init__(self, follower: Follower, topics: Topics, limits: Limits, decider: Decider) -> None:
        self._follower, self._topics, self._limits, self._decider = follower, topics, limits, decider
        self._status = Subscription(follower, topics.status, self._take_status, forget=self._forget_status)
        self._arms = Subscription(follower, topics.arms, self._take_arms, forget=self._forget_arms)
        self._rewards = Subscription(follower, topics.rewards, self._take_served, _looking_back)
        self._newest: Status | None = None
        self._unmet: set[str] = set()  # the leaders at the start that the arms topic has not shown
        # Orders whose arms seemed retired, and the end offsets of the arms topic as taken after that.
        self._orphans: tuple[list[str], Mapping[int, int]] | None = None

    def check(self) -> None:
        """Take fresh end offsets, which finds added partitions and deleted topics."""
        decider = self._decider
        with decider.lock:
            orphans = decider.pulls.sweep(time.time() * 1000, decider.arms.retired, decider.void_before)
        if decider.ready.is_set():
            self._status.refresh()
            self._orphans = self._orphans or (orphans, self._arms.refresh())
            self._rewards.refresh()
            self._follower.transport.spans(self._topics.pulls)  # a member is silent about a deleted topic

    def advance(self) -> None:
        """Do what the records that have come make possible."""
        if self._status.ends is None:
            self._status.refresh()
        if not (self._status.caught_up or self._decider.ready.is_set()):
            return  # the status names the arms topic
        self._follow_consumers_arms()
        for subscription in (self._arms, self._rewards):
            if subscription.ends is None:
                subscription.refresh()
        if not self._decider.ready.is_set() and self._arms.caught_up and self._rewards.caught_up:
            self._retire_unmet()
            self._decider.ready.set()
        # `gone` waits for those offsets, or an arm that was just added again would be evicted.
        if self._orphans and self._arms.has_read(self._orphans[1]):
            with self._decider.lock:
                self._decider.pulls.report_gone(self._orphans[0], self._decider.arms.retired)
            self._orphans = None

    def _follow_consumers_arms(self) -> None:
        """Without --arms-topic, follow the catalogue that the consumer names, lest retirements be missed."""
        named = self._topics.arms_topic or (self._newest.arms_topic if self._newest else None)
        if named and named != self._arms.topic:
            log.info("following the arms of %s, as the consumer does", named)
            self._arms.close()
            self._arms = Subscription(self._follower, named, self._take_arms, forget=self._forget_arms)
            self._forget_arms()

    def _retire_unmet(self) -> None:
        """Compaction removes a retirement in the end, but the last status may name its arm for ever."""
        with self._decider.lock:
            for arm in self._unmet if self._arms.has_gaps else ():
                self._decider.arms.update(ArmRecord(arm, None, _BEFORE_ALL))

    def _forget_status(self) -> None:
        self._newest = None  # a new topic has new epochs

    def _forget_arms(self) -> None:
        self._decider.arms, self._orphans = RecentArms(self._limits.max_retirements), None

    def _take_status(self, batch: Batch) -> None:
        if newest := newest_status(self._newest, batch.records):
            self._newest = newest
            self._decider.set_status(newest)
            if self._arms.ends is None:
                self._unmet = {arm for arm, _ in self._decider.ranked}

    def _take_arms(self, batch: Batch) -> None:
        records = []
        for record in batch.records:
            with suppress(Rejected):  # the consumer skips it too, and reports it
                arm, payload = parse_arm(record.key, record.value, self._limits)
                records.append(
                    ArmRecord(arm, payload, Stamp(batch.partition, record.offset, record.timestamp))
                )
                self._unmet.discard(arm)
        with self._decider.lock:
            for arm_record in records:
                self._decider.arms.update(arm_record)

    def _take_served(self, batch: Batch) -> None:
        served = [
            (order, range(seq, seq + (report.get("count") or 1)))
            for record in batch.records
            if b'"served"' in (record.value or b"")
            for report in parse_reports(record.value)
            if not isinstance(report, Rejected) and report.get("served")
            if (order := report.get("order")) is not None and (seq := report.get("seq")) is not None
        ]
        with self._decider.lock:
            for order_id, pulls in served:
                self._decider.pulls.note_reported(order_id, pulls)


def _looking_back(partition: int, span: Span) -> int:
    return span.end - REWARDS_LOOKBACK
