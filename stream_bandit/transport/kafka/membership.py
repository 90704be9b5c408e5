"""Staying in a consumer group and committing its offsets, through a consumer that fetches nothing."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import TopicMissing, Unreachable
from stream_bandit.transport.kafka import tuning
from stream_bandit.transport.kafka.admin import Admin
from stream_bandit.transport.kafka.config import ClientSettings
from stream_bandit.transport.kafka.faults import refusal
from stream_bandit.transport.kafka.workarounds import net_client

log = logging.getLogger(__name__)

TEND_S = 0.1
_CALL_MS = 1000
_IDLE_POLL_MS = 300  # with nothing to fetch, the client goes round once in each back-off
_ABANDONED_MS = 300_000  # a member that is not polled for this long gives up its partitions
_FOR_EVER_MS = 10**12


class _GroupConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """Holds what the group last assigned, and keeps the client from fetching any of it."""

    def __init__(self, settings: ClientSettings, group: str, topic: str) -> None:
        self.client = KafkaConsumer(
            **settings.for_kafka_python(),
            kafka_client=net_client,
            metrics_enabled=False,
            group_id=group,
            enable_auto_commit=False,
            session_timeout_ms=tuning.SESSION_MS,
            heartbeat_interval_ms=tuning.HEARTBEAT_MS,
            retry_backoff_ms=_IDLE_POLL_MS,
            metadata_max_age_ms=tuning.METADATA_AGE_MS,
            bootstrap_timeout_ms=settings.timeout_s * 1000,
        )
        self.assigned: list[Any] | None = None  # replaced at each rebalance
        self.closed = threading.Event()
        self.client.subscribe([topic], listener=self)

    def on_partitions_revoked(self, revoked: Any) -> None:
        """They count as owned until the next assignment."""

    def on_partitions_assigned(self, assigned: Any) -> None:
        for at in assigned:
            self.client.pause(at)
            self.client.seek(at, 0)
        self.assigned = sorted(assigned)

    def stay(self) -> None:
        """In one endless poll: if a poll times out during a rebalance, kafka-python may never finish it."""
        self.client.poll(_FOR_EVER_MS)

    def close(self) -> None:
        self.closed.set()
        self.client.close(autocommit=False, timeout_ms=_CALL_MS)


class Membership:
    """The two dictionaries that its thread shares are replaced, never changed, and each has one writer."""

    def __init__(self, admin: Admin, group: str, topic: str) -> None:
        self._admin, self._group, self._topic = admin, group, topic
        self._consumer: _GroupConsumer | None = None
        self._assigned: list[Any] | None = None
        self._sent: dict[int, int] = {}
        self._lock = threading.Lock()
        self.share: dict[int, int] = {}  # where to start in each partition owned
        self.commits: dict[int, int] = {}
        self.error: StreamBanditError | None = None
        self.polled_at = time.monotonic()
        self.leaving = threading.Event()

    def start(self) -> None:
        self._repeat(self._tend, self.leaving)

    def leave(self) -> None:
        self.leaving.set()
        self._disconnect()

    def _repeat(self, step: Callable[[], None], stop: threading.Event) -> None:
        def run() -> None:
            while not stop.is_set():
                try:
                    step()
                except (Unreachable, TopicMissing, errors.RetriableError) as error:
                    log.debug("the group %s is not ready: %s", self._group, error)
                except StreamBanditError as error:
                    self.error = error
                except Exception as error:  # the caller must hear of it, or it would wait for ever
                    if not stop.is_set():
                        self.error = refusal(f"read {self._topic} in the group {self._group}", error)
                stop.wait(TEND_S)

        threading.Thread(target=run, name=f"group-{self._group}", daemon=True).start()

    def _tend(self) -> None:
        if time.monotonic() - self.polled_at >= _ABANDONED_MS / 1000:
            self._disconnect()
            return
        consumer = self._consumer or self._connect()
        if (assigned := consumer.assigned) is not None and assigned is not self._assigned:
            wait_ms = 10 * _CALL_MS
            found = {at.partition: consumer.client.committed(at, timeout_ms=wait_ms) for at in assigned}
            spans = self._admin.spans(self._topic) if None in found.values() else {}
            starts = {partition: span.start for partition, span in spans.items()}
            self.share = {p: starts.get(p, 0) if offset is None else offset for p, offset in found.items()}
            self._assigned, self._sent = assigned, {}
        self._commit(consumer)

    def _commit(self, consumer: _GroupConsumer) -> None:
        commits = self.commits
        if commits != self._sent and (owned := commits.keys() & self.share.keys()):
            offsets = {TopicPartition(self._topic, p): OffsetAndMetadata(commits[p], "", -1) for p in owned}
            with suppress(errors.KafkaError):
                consumer.client.commit(offsets, timeout_ms=_CALL_MS)
                self._sent = commits

    def _connect(self) -> _GroupConsumer:
        self._admin.size(self._topic)  # says why it cannot; a failed constructor does not, and leaks a thread
        consumer = _GroupConsumer(self._admin.live(), self._group, self._topic)
        with self._lock:
            if not self.leaving.is_set():
                self._consumer = consumer
                self._repeat(consumer.stay, consumer.closed)
                return consumer
        consumer.close()
        raise Unreachable("the member has left")

    def _disconnect(self) -> None:
        with self._lock:
            consumer, self._consumer = self._consumer, None
        if consumer is not None:
            self._commit(consumer)
            consumer.close()
            self.share = {}
