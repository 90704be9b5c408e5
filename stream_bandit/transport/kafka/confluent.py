"""Records through confluent-kafka (librdkafka)."""

import logging
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from kafka import errors

from stream_bandit.errors import InputError
from stream_bandit.transport.base import Batch, OffsetOutOfRange, Record
from stream_bandit.transport.kafka import tuning
from stream_bandit.transport.kafka.config import ClientSettings
from stream_bandit.transport.kafka.faults import is_final, refusal

_SLICE_S = 0.1
_SENDS_PER_POLL = 1000
_TOKEN_S = 60  # librdkafka asks for a new token before this is up
_UNREADABLE = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError._BAD_MSG,
    KafkaError._BAD_COMPRESSION,
    KafkaError._NOT_IMPLEMENTED,
)


def _client(kind: Any, settings: ClientSettings, own: dict[str, Any]) -> Any:
    config = {
        **{key: value for key, value in settings.properties.items() if "oauthbearer" not in key},
        "bootstrap.servers": settings.servers,
        "logger": logging.getLogger("kafka.librdkafka"),  # silenced with its parent
        "allow.auto.create.topics": False,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": tuning.RECONNECT_MS,
        "topic.metadata.refresh.interval.ms": tuning.METADATA_AGE_MS,
        **own,
    }
    if tokens := settings.tokens:
        config["oauth_cb"] = lambda _: (tokens.token(), time.time() + _TOKEN_S, "", tokens.extensions())
    try:
        return kind(config)
    except KafkaException as error:
        raise InputError(f"--kafka-client confluent cannot start: {error.args[0].str()}") from None


def _translated(error: KafkaError) -> Any:
    """Codes above zero are the broker's, and the same in both clients."""
    if error.code() > 0:
        return errors.for_code(error.code())()
    return errors.KafkaConnectionError(error.str())


class _Ticket:
    __slots__ = ("outcome",)

    def __init__(self) -> None:
        self.outcome: int | KafkaError | None = None

    def settle(self, error: KafkaError | None, message: Any) -> None:
        self.outcome = message.offset() if error is None else error


class ConfluentWriter:
    def __init__(self, settings: ClientSettings, patience_s: float) -> None:
        own = {
            "enable.idempotence": True,
            "linger.ms": 0,
            "partitioner": "murmur2_random",  # Java's, and not librdkafka's default
            "batch.size": tuning.BATCH_BYTES,
            "message.max.bytes": tuning.RECORD_BYTES,
            "message.timeout.ms": int(patience_s * 1000),
            "queue.buffering.max.messages": 2**31 - 1,
        }
        self._producer = _client(Producer, settings, own)
        self._patience_s = patience_s
        self._turn = threading.Condition()
        self._polling = self._broken = False
        self._sent = 0

    def learn(self, topic: str, partitions: int) -> None:
        deadline = time.monotonic() + self._patience_s
        while (left_s := deadline - time.monotonic()) > 0:
            self._serve(_Ticket(), 0)  # a token is renewed only during a poll
            with suppress(KafkaException):
                if len(self._producer.list_topics(topic, left_s).topics[topic].partitions) >= partitions:
                    return
            time.sleep(0.02)
        raise errors.KafkaTimeoutError

    def send(self, topic: str, value: bytes | None, key: bytes | None, partition: int | None) -> _Ticket:
        ticket = _Ticket()
        try:
            self._producer.produce(topic, value, key, -1 if partition is None else partition, ticket.settle)
        except KafkaException as error:
            raise _translated(error.args[0]) from None
        except BufferError:
            raise errors.KafkaTimeoutError from None
        self._sent += 1
        if self._sent % _SENDS_PER_POLL == 0:
            self._serve(ticket, 0)  # or reports that nobody waits for would pile up
        return ticket

    def done(self, ticket: _Ticket) -> bool:
        if ticket.outcome is None:
            self._serve(ticket, 0)
        return ticket.outcome is not None

    def offset(self, ticket: _Ticket, deadline: float) -> int:
        while ticket.outcome is None:
            left_s = deadline - time.monotonic()
            self._serve(ticket, min(max(left_s, 0), _SLICE_S))
            if left_s <= 0 and ticket.outcome is None:
                self._broken = True  # or it might go on trying, and deliver long after later writes
                raise errors.KafkaTimeoutError
        if isinstance(ticket.outcome, int):
            return ticket.outcome
        error = _translated(ticket.outcome)
        self._broken |= not is_final(error)
        raise error

    def broken(self) -> bool:
        return self._broken

    def close(self) -> None:
        self._producer.purge(blocking=False)

    def _serve(self, ticket: _Ticket, timeout_s: float) -> None:
        """Reports reach whichever thread polls. One does, and wakes the others: a lone caller has no hop."""
        with self._turn:
            if ticket.outcome is not None:
                return
            if self._polling:
                self._turn.wait(timeout_s)
                return
            self._polling = True
        try:
            self._producer.poll(timeout_s)
        except KafkaException:
            self._broken = True
        finally:
            with self._turn:
                self._polling = False
                self._turn.notify_all()


class _Message(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class ConfluentReader:
    def __init__(self, settings: ClientSettings, follow: bool) -> None:
        own = {
            "group.id": "stream-bandit.unused",  # required, though nothing joins or commits
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "enable.partition.eof": True,  # the only sign that a log ends in markers or in a gap
            "check.crcs": True,
            "fetch.wait.max.ms": tuning.FOLLOW_WAIT_MS if follow else tuning.SCAN_WAIT_MS,
            "fetch.error.backoff.ms": 200,
            "max.partition.fetch.bytes": tuning.PARTITION_BYTES,
            "fetch.max.bytes": tuning.FETCH_BYTES,
            "queued.max.messages.kbytes": tuning.FETCH_BYTES // 1024,
            "queued.min.messages": 2 * tuning.BATCH_RECORDS,
            "fetch.queue.backoff.ms": 5,  # the pause after the queue was full is a second by default
        }
        self._consumer = _client(Consumer, settings, own)
        self._positions: dict[tuple[str, int], int] = {}
        self._partitions: dict[str, set[int]] = defaultdict(set)
        self._errors: dict[tuple[str, int], Exception] = {}
        self._closed = False
        self._busy = threading.RLock()  # the transport may be closed from another thread

    def seek(self, topic: str, partition: int, offset: int) -> None:
        with self._busy:
            if not self._closed:
                self._forget([(topic, partition)] if (topic, partition) in self._positions else [])
                self._consumer.incremental_assign([TopicPartition(topic, partition, offset)])
                self._positions[topic, partition] = offset
                self._partitions[topic].add(partition)

    def drop(self, topic: str) -> None:
        with self._busy:
            self._forget([(topic, partition) for partition in self._partitions.pop(topic, ())])

    def poll(self, timeout_s: float) -> list[Batch]:
        deadline = time.monotonic() + timeout_s
        with self._busy:
            while not self._closed:
                for at, error in self._errors.items():
                    self.seek(*at, self._positions[at])  # librdkafka has stopped fetching it
                    raise error
                # `consume` waits for its whole count, so it only collects what is already there.
                first = self._consumer.poll(min(max(deadline - time.monotonic(), 0), _SLICE_S))
                if first is not None:
                    if batches := self._batches(
                        [first, *self._consumer.consume(tuning.BATCH_RECORDS - 1, 0)]
                    ):
                        return batches
                elif time.monotonic() >= deadline:
                    break
        return []

    def close(self) -> None:
        was_closed, self._closed = self._closed, True
        with self._busy:
            self._positions.clear()
            self._partitions.clear()
            if not was_closed:
                self._consumer.close()

    def _forget(self, partitions: list[tuple[str, int]]) -> None:
        if partitions:
            self._consumer.incremental_unassign([TopicPartition(*at) for at in partitions])
        for at in partitions:
            del self._positions[at]
            self._errors.pop(at, None)

    def _batches(self, messages: list[Any]) -> list[Batch]:
        records: dict[tuple[str, int], list[Record]] = defaultdict(list)
        moved, events = {}, []
        for m in messages:
            if m.error() is None:
                fields = m.offset(), m.timestamp()[1], m.key(), m.value()
                records[m.topic(), m.partition()].append(tuple.__new__(_Message, fields))
            else:
                events.append(m)
        for at, run in records.items():
            moved[at] = self._positions[at] = run[-1].offset + 1
        for event in events:
            at = event.topic(), event.partition()
            if event.error().code() != KafkaError._PARTITION_EOF:
                self._note(at, event.error(), event.offset())
            elif event.offset() > self._positions.get(at, event.offset()):
                moved[at] = self._positions[at] = event.offset()
        return [Batch(*at, records[at], position) for at, position in moved.items()]

    def _note(self, at: tuple[str, int], error: KafkaError, offset: int) -> None:
        """Any other error is an outage, or a missing topic."""
        if at not in self._positions:
            return
        if error.code() == KafkaError._AUTO_OFFSET_RESET and offset != self._positions[at]:
            self.seek(*at, self._positions[at])  # unlike records, this error outlives a seek
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._errors[at] = OffsetOutOfRange(*at, self._positions[at])
        elif error.code() in _UNREADABLE:
            self._errors[at] = refusal(f"read {at[0]}", _translated(error))
        elif error.code() == KafkaError._UNKNOWN_PARTITION:
            with suppress(KafkaException):
                self._consumer.list_topics(at[0], _SLICE_S)  # perhaps just added: refresh
