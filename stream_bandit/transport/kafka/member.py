"""A member of a group: kafka-python's consumer keeps the membership, and either client's reader fetches."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import Batch, OffsetOutOfRange, Reader, TopicMissing, Unreachable
from stream_bandit.transport.kafka import tuning
from stream_bandit.transport.kafka.admin import Admin
from stream_bandit.transport.kafka.faults import refusal
from stream_bandit.transport.kafka.link import net_client

log = logging.getLogger(__name__)

_TEND_S = 0.1
_CALL_MS = 1000
_ABANDONED_MS = 300_000  # a member that is not polled for this long gives up its partitions


class GroupMember:
    def __init__(self, admin: Admin, reader: Reader, group: str, topic: str) -> None:
        self._admin, self._reader, self._topic = admin, reader, topic
        self._membership = _Membership(admin, group, topic)
        self._share = self._membership.share
        self._positions: dict[int, int] = {}
        self._membership.start()

    @property
    def closed(self) -> bool:
        return self._membership.leaving.is_set()

    def poll(self, timeout_s: float) -> list[Batch]:
        deadline = time.monotonic() + timeout_s
        while not self.closed:
            self._membership.polled_at = now = time.monotonic()
            self._follow_group()
            batches = self._read(min(max(deadline - now, 0), _TEND_S))
            if batches or time.monotonic() >= deadline:
                return batches
        return []

    def assigned(self) -> frozenset[int]:
        return frozenset(self._positions)

    def commit(self, positions: Mapping[int, int]) -> None:
        """Sent within a tenth of a second, so that a round costs no request of its own."""
        owned = {p: positions[p] for p in positions.keys() & self._positions.keys()}
        self._membership.commits = self._membership.commits | owned

    def close(self) -> None:
        self._membership.leave()
        self._reader.close()

    def _follow_group(self) -> None:
        if error := self._membership.error:
            self._membership.error = None
            raise error
        if (share := self._membership.share) is not self._share:
            known, self._positions, self._share = self._positions, {}, share
            self._reader.drop(self._topic)
            for partition, committed in share.items():
                self._move(partition, max(committed, known.get(partition, 0)))
            self._keep_commits(share.keys() & known.keys())

    def _read(self, timeout_s: float) -> list[Batch]:
        try:
            batches = self._reader.poll(timeout_s)
        except OffsetOutOfRange as gone:
            with suppress(Unreachable, TopicMissing):
                self._move(gone.partition, self._admin.spans(self._topic)[gone.partition].start)
                self._keep_commits(self._positions.keys() - {gone.partition})
                log.warning("%s: reading from the earliest", gone)
            return []
        for batch in batches:
            self._positions[batch.partition] = batch.position
        return batches

    def _move(self, partition: int, offset: int) -> None:
        self._positions[partition] = offset
        self._reader.seek(self._topic, partition, offset)

    def _keep_commits(self, partitions: set[int]) -> None:
        self._membership.commits = {p: o for p, o in self._membership.commits.items() if p in partitions}


class _Assignment(ConsumerRebalanceListener):  # type: ignore[misc]
    """What the group last gave a consumer, which is kept from fetching any of it."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self.partitions: list[Any] = []

    def on_partitions_revoked(self, revoked: Any) -> None:
        """They count as owned until the next assignment."""

    def on_partitions_assigned(self, assigned: Any) -> None:
        for at in assigned:
            self._consumer.pause(at)
            self._consumer.seek(at, 0)
        self.partitions = sorted(assigned)


class _Membership(threading.Thread):
    """A thread, because kafka-python starts a rebalance afresh if nobody is waiting when one ends.

    The two dictionaries that it shares are replaced, never changed, and each has one writer.
    """

    def __init__(self, admin: Admin, group: str, topic: str) -> None:
        super().__init__(name=f"group-{group}", daemon=True)
        self._admin, self._group, self._topic = admin, group, topic
        self._consumer: Any = None
        self._assignment = _Assignment(None)
        self._owned = self._assignment.partitions
        self._sent: dict[int, int] = {}
        self._lock = threading.Lock()
        self.share: dict[int, int] = {}  # where to start in each partition owned
        self.commits: dict[int, int] = {}
        self.error: StreamBanditError | None = None
        self.polled_at = time.monotonic()
        self.leaving = threading.Event()

    def run(self) -> None:
        while not self.leaving.is_set():
            try:
                if time.monotonic() - self.polled_at < _ABANDONED_MS / 1000:
                    self._tend()
                    continue
            except (Unreachable, TopicMissing, errors.KafkaTimeoutError, errors.RetriableError) as error:
                log.debug("the group %s is not ready: %s", self._group, error)
            except StreamBanditError as error:
                self.error = error
            except Exception as error:  # the caller must hear of it, or it would wait for ever
                self.error = refusal(f"read {self._topic} in the group {self._group}", error)
            self.leaving.wait(_TEND_S)

    def leave(self) -> None:
        with self._lock:
            consumer, self._consumer = self._consumer, None
            self.leaving.set()
        if consumer is not None:
            with suppress(errors.KafkaError):
                consumer.commit(self._offsets(self.commits), timeout_ms=_CALL_MS)
            consumer.close(autocommit=False, timeout_ms=_CALL_MS)

    def _tend(self) -> None:
        consumer = self._consumer or self._connect()
        if (commits := self.commits) != self._sent and (offsets := self._offsets(commits)):
            consumer.commit_async(offsets)
            self._sent = commits
        consumer.poll(_TEND_S * 1000)
        if (owned := self._assignment.partitions) is not self._owned:
            found = {at.partition: consumer.committed(at, timeout_ms=_ABANDONED_MS) for at in owned}
            spans = self._admin.spans(self._topic) if None in found.values() else {}
            starts = {p: span.start for p, span in spans.items()}
            self.share = {p: starts.get(p, 0) if offset is None else offset for p, offset in found.items()}
            self._owned, self._sent = owned, {}

    def _connect(self) -> Any:
        self._admin.size(self._topic)  # says why it cannot; a failed constructor does not, and leaks a thread
        settings = self._admin.live()
        consumer = KafkaConsumer(
            **settings.for_kafka_python(),
            kafka_client=net_client,
            metrics_enabled=False,
            group_id=self._group,
            enable_auto_commit=False,
            session_timeout_ms=tuning.SESSION_MS,
            heartbeat_interval_ms=tuning.HEARTBEAT_MS,
            max_poll_interval_ms=_ABANDONED_MS,
            metadata_max_age_ms=tuning.METADATA_AGE_MS,
            bootstrap_timeout_ms=settings.timeout_s * 1000,
        )
        self._assignment = _Assignment(consumer)
        consumer.subscribe([self._topic], listener=self._assignment)
        with self._lock:
            if not self.leaving.is_set():
                self._consumer = consumer
                return consumer
        consumer.close()
        raise Unreachable("the member has left")

    def _offsets(self, commits: dict[int, int]) -> dict[Any, Any]:
        owned = commits.keys() & self.share.keys()
        return {TopicPartition(self._topic, p): OffsetAndMetadata(commits[p], "", -1) for p in owned}
