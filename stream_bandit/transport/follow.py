"""Following the ends of many topics over one reader. All of it belongs to one thread."""

from collections.abc import Callable, Mapping
from typing import Protocol

from stream_bandit.transport.base import Batch, OffsetOutOfRange, Reader, Span, TopicMissing, Transport


class Listener(Protocol):
    def take(self, batch: Batch) -> None:
        """May repeat records, since listeners can share a topic, but never skips one."""

    def lost_place(self) -> None:
        """A position left the log: nothing more of that topic comes until it is followed again."""


class Follower:
    """Hands the records of each topic to its listeners. It asks the broker for nothing but records."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._reader: Reader | None = None
        self._positions: dict[str, dict[int, int]] = {}
        self._listeners: dict[str, list[Listener]] = {}
        self._topics: dict[Listener, set[str]] = {}

    def follow(self, topic: str, partition: int, offset: int, listener: Listener) -> None:
        """Make sure that `listener` gets the partition's records from `offset` on."""
        if self._reader is None:
            self._reader = self.transport.reader(follow=True)
        positions = self._positions.setdefault(topic, {})
        if offset < positions.get(partition, offset + 1):
            self._reader.seek(topic, partition, offset)
            positions[partition] = offset
        if topic not in self._topics.setdefault(listener, set()):
            self._topics[listener].add(topic)
            self._listeners.setdefault(topic, []).append(listener)

    def leave(self, listener: Listener) -> None:
        for topic in self._topics.pop(listener, ()):
            self._listeners[topic].remove(listener)
            if not self._listeners[topic]:
                self._drop(topic)

    def start_over(self, topic: str) -> None:
        """Stop reading the topic, and tell its listeners."""
        for listener in self._drop(topic):
            self._topics[listener].remove(topic)
            listener.lost_place()

    def poll(self, timeout_s: float) -> bool:
        """Deliver what has come. False, without waiting, if nothing is followed."""
        if self._reader is None or not self._listeners:
            return False
        try:
            batches = self._reader.poll(timeout_s)
        except OffsetOutOfRange as error:
            self.start_over(error.topic)
            return True
        # Every position moves before any listener runs, so that one of them may follow or leave.
        for batch in batches:
            self._positions[batch.topic][batch.partition] = batch.position
        for batch, listeners in [(batch, list(self._listeners[batch.topic])) for batch in batches]:
            for listener in listeners:
                if batch.topic in self._topics.get(listener, ()):
                    listener.take(batch)
        return True

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()

    def _drop(self, topic: str) -> list[Listener]:
        if self._reader is not None:
            self._reader.drop(topic)
        self._positions.pop(topic, None)
        return self._listeners.pop(topic, [])


class Subscription:
    """Every partition of one topic, with no record repeated. Its owner says when to `refresh`."""

    def __init__(
        self,
        follower: Follower,
        topic: str,
        take: Callable[[Batch], None],
        first: Callable[[int, Span], int] = lambda partition, span: span.start,
        forget: Callable[[], None] = lambda: None,
    ) -> None:
        """`first` says where to begin a partition. `forget` is told if the topic is deleted or made anew."""
        self._on_forget = forget
        self._follower, self.topic, self._take, self._first = follower, topic, take, first
        self._positions: dict[int, int] = {}
        #: The end offsets at the last `refresh`. None if it needs another.
        self.ends: dict[int, int] | None = None
        #: Whether it has passed offsets whose records were compacted or removed.
        self.has_gaps = False

    @property
    def caught_up(self) -> bool:
        return self.ends is not None and self.has_read(self.ends)

    def has_read(self, ends: Mapping[int, int]) -> bool:
        return all(self._positions.get(partition, -1) >= end for partition, end in ends.items())

    def refresh(self) -> None:
        """Take fresh end offsets, and begin on added partitions. Raises `Unreachable` and `TopicMissing`."""
        try:
            self.resume(self._follower.transport.spans(self.topic))
        except TopicMissing:
            self.resume(None)
            raise

    def resume(self, spans: Mapping[int, Span] | None) -> None:
        """As `refresh`, for an owner who asks after many topics at once. None means that it is missing."""
        if spans is None or any(spans.get(p, Span(0, 0)).end < at for p, at in self._positions.items()):
            self._forget()
        for partition, span in (spans or {}).items():
            at = self._positions[partition] if partition in self._positions else self._first(partition, span)
            self.has_gaps |= span.start > self._positions.get(partition, 0)
            self._positions[partition] = at = min(max(at, span.start), span.end)
            self._follower.follow(self.topic, partition, at, self)
        self.ends = None if spans is None else {partition: span.end for partition, span in spans.items()}

    def expire(self) -> None:
        """It is no longer `caught_up` until it has been refreshed. Records keep coming."""
        self.ends = None

    def close(self) -> None:
        self._follower.leave(self)

    def take(self, batch: Batch) -> None:
        at = self._positions.get(batch.partition, batch.position)
        if batch.position > at:
            if batch.records and batch.records[0].offset < at:
                batch = batch._replace(records=[record for record in batch.records if record.offset >= at])
            self.has_gaps |= batch.position - at > len(batch.records)
            self._positions[batch.partition] = batch.position
            self._take(batch)

    def lost_place(self) -> None:
        self.ends = None

    def _forget(self) -> None:
        if self._positions:
            self._positions = {}
            self._on_forget()
            self._follower.start_over(self.topic)
