"""Reading from explicit positions with kafka-python's fetch requests and record decoder.

`KafkaConsumer` does not fit the contract: it hides a position that moves without a record, reuses what it
fetched before a seek, and holds back one partition's records while a fetch of the others is parked.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kafka import errors
from kafka.future import Future
from kafka.protocol.consumer import FetchRequest, IsolationLevel
from kafka.record import MemoryRecords
from kafka.structs import TopicPartition

from stream_bandit.transport.base import Batch, OffsetOutOfRange, Record
from stream_bandit.transport.kafka import tuning
from stream_bandit.transport.kafka.config import ClientSettings
from stream_bandit.transport.kafka.faults import refusal
from stream_bandit.transport.kafka.link import Link

_RETRY_S = 0.2
_NAMED_TOPICS = 12  # the last version of Fetch that takes names rather than ids


@dataclass(eq=False)
class _FetchPosition:
    """A seek makes a new one, which disowns any answer still on its way."""

    position: int
    fetched: Iterator[tuple[list[Record], int]] | None = None
    error: Exception | None = None
    retry_at: float = 0.0


class PythonReader:
    def __init__(self, settings: ClientSettings, follow: bool) -> None:
        self._link = Link(settings)
        self._wait_ms = tuning.FOLLOW_WAIT_MS if follow else tuning.SCAN_WAIT_MS
        self._cursors: dict[TopicPartition, _FetchPosition] = {}
        self._fetches: dict[int, tuple[Future, dict[TopicPartition, _FetchPosition]]] = {}
        self._lookup: Future | None = None
        self._lookup_at = 0.0
        self._stale = False
        self._closed = False
        self._busy = threading.Lock()  # the transport may be closed from another thread

    def seek(self, topic: str, partition: int, offset: int) -> None:
        at = TopicPartition(topic, partition)
        self._cursors[at] = _FetchPosition(offset)
        if self._link.cluster.leader_for_partition(at) is None:
            self._lookup_at = min(self._lookup_at, time.monotonic() - _RETRY_S)

    def drop(self, topic: str) -> None:
        self._cursors = {at: cursor for at, cursor in self._cursors.items() if at.topic != topic}

    def poll(self, timeout_s: float) -> list[Batch]:
        deadline = time.monotonic() + timeout_s
        with self._busy:
            while not (batches := self._take()) and not self._closed:
                now = time.monotonic()
                self._link.run(self._request(now), min(deadline, now + _RETRY_S))
                self._collect()
                if time.monotonic() >= deadline:
                    return self._take()
            return batches

    def close(self) -> None:
        self._closed = True
        with self._busy:
            self._cursors = {}
            self._link.close()

    def _take(self) -> list[Batch]:
        for cursor in self._cursors.values():
            if error := cursor.error:
                cursor.error = None
                raise error
        batches = []
        for at, cursor in self._cursors.items():
            if cursor.fetched:
                try:
                    records, position = next(cursor.fetched, ([], cursor.position))
                except errors.KafkaError as damage:
                    cursor.fetched, cursor.error = None, refusal(f"read {at.topic}", damage)
                    continue
                if len(records) < tuning.BATCH_RECORDS:
                    cursor.fetched = None
                if position > cursor.position:
                    cursor.position = position
                    batches.append(Batch(at.topic, at.partition, records, position))
        return batches

    def _request(self, now: float) -> list[Future]:
        """Ask each idle broker for the partitions that it leads. Returns all that is awaited."""
        wanted: dict[int, dict[TopicPartition, _FetchPosition]] = defaultdict(dict)
        for at, cursor in self._cursors.items():
            leader = self._link.cluster.leader_for_partition(at)
            if leader is None or leader < 0:
                self._stale = True
            elif leader not in self._fetches and cursor.retry_at <= now:
                wanted[leader][at] = cursor
        self._look_up_leaders(now)  # first, or it would wait behind a parked fetch
        for leader, cursors in wanted.items():
            self._fetches[leader] = self._link.send(self._fetch_request(cursors), leader), cursors
        return [future for future, _ in self._fetches.values()] + ([self._lookup] if self._lookup else [])

    def _look_up_leaders(self, now: float) -> None:
        if self._stale and not self._lookup and now >= self._lookup_at + _RETRY_S:
            _, self._lookup = self._link.metadata({at.topic for at in self._cursors})
            self._lookup_at = now

    def _fetch_request(self, cursors: dict[TopicPartition, _FetchPosition]) -> FetchRequest:
        topic = FetchRequest.FetchTopic
        return FetchRequest(
            max_wait_ms=self._wait_ms,
            min_bytes=1,
            max_bytes=tuning.FETCH_BYTES,
            isolation_level=IsolationLevel.READ_COMMITTED,
            topics=[
                topic(
                    topic=at.topic,
                    partitions=[
                        topic.FetchPartition(
                            partition=at.partition,
                            fetch_offset=cursor.position,
                            partition_max_bytes=tuning.PARTITION_BYTES,
                        )
                    ],
                )
                for at, cursor in cursors.items()
            ],
            max_version=_NAMED_TOPICS,
        )

    def _collect(self) -> None:
        if self._lookup and self._lookup.is_done:
            self._stale, self._lookup = self._lookup.failed(), None
        for leader in [leader for leader, (future, _) in self._fetches.items() if future.is_done]:
            future, asked = self._fetches.pop(leader)
            if future.failed() or future.value.error_code:
                for cursor in asked.values():
                    self._back_off(cursor)
                continue
            for topic in future.value.responses:
                for answer in topic.partitions:
                    at = TopicPartition(topic.topic, answer.partition_index)
                    if self._cursors.get(at) is asked[at]:
                        self._accept(at, asked[at], answer)

    def _accept(self, at: TopicPartition, cursor: _FetchPosition, answer: Any) -> None:
        kind = errors.for_code(answer.error_code)
        if kind is errors.OffsetOutOfRangeError:
            cursor.error = OffsetOutOfRange(at.topic, at.partition, cursor.position)
        elif issubclass(kind, errors.RetriableError):
            self._back_off(cursor)
        elif kind is not errors.NoError:
            cursor.error = refusal(f"read {at.topic}", kind())
        elif answer.records:
            aborted = [(txn.first_offset, txn.producer_id) for txn in answer.aborted_transactions or ()]
            cursor.fetched = committed_records(answer.records, aborted, cursor.position)
            self._cursors[at] = self._cursors.pop(at)  # to the back: a full answer favours those in front

    def _back_off(self, cursor: _FetchPosition) -> None:
        self._stale = True
        cursor.retry_at = time.monotonic() + _RETRY_S


def committed_records(
    data: bytes, aborted: list[tuple[int, int]], start: int
) -> Iterator[tuple[list[Record], int]]:
    """Runs of records from `start`, each with the position after it. Only the last run is short.

    `aborted` has the first offset and the producer of each aborted transaction.
    """
    starts, aborting = sorted(aborted, reverse=True), set()
    batches, records, position = MemoryRecords(data), [], start
    while (batch := batches.next_batch()) is not None:
        if batch.magic < 2 or not batch.validate_crc():
            raise errors.CorruptRecordError(f"a damaged or pre-0.11 batch near offset {position}")
        while starts and starts[-1][0] <= batch.last_offset:
            aborting.add(starts.pop()[1])
        if batch.is_control_batch:
            if any(marker.abort for marker in batch):  # compaction can leave one with no marker at all
                aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            for record in batch:
                if batch.base_offset >= start or record.offset >= start:
                    records.append(record)
                    if len(records) == tuning.BATCH_RECORDS:
                        yield records, record.offset + 1
                        records = []
        position = batch.next_offset
    yield records, position
