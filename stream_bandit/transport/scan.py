"""Reading a known stretch of one partition."""

import time
from collections.abc import Iterator, Mapping

from stream_bandit.transport.base import Batch, Reader, Record, Span, Transport, Unreachable

_POLL_S = 1.0
_PATIENCE_S = 30.0


class Scanner:
    """Fetches from any position, and seeks only when that is not where the last fetch ended."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._reader: Reader | None = None
        self._at: tuple[str, int, int] | None = None

    def fetch(self, topic: str, partition: int, offset: int) -> Batch:
        """The next batch. `offset` must be below the partition's end."""
        if self._reader is None:
            self._reader = self._transport.reader(follow=False)
        if self._at != (topic, partition, offset):
            self.release()
            self._reader.seek(topic, partition, offset)
        self._at = (topic, partition, -1)  # unknown, should the poll raise
        batches = self._poll(self._reader, topic)
        self._at = (topic, partition, batches[0].position)
        return batches[0]

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Record]:
        """Every record from `start` up to `end`."""
        while start < end:
            batch = self.fetch(topic, partition, start)
            yield from (record for record in batch.records if record.offset < end)
            start = batch.position
        self.release()

    def read_many(self, stretches: Mapping[tuple[str, int], Span]) -> Iterator[Batch]:
        """A stretch of each (topic, partition), all at once. A batch may reach past the end of its own."""
        ends = {place: span.end for place, span in stretches.items() if span.start < span.end}
        if not ends:
            return
        self.release()
        reader = self._reader = self._reader or self._transport.reader(follow=False)
        try:
            for place in ends:
                reader.seek(*place, stretches[place].start)
            while ends:
                for batch in self._poll(reader, next(iter(ends))[0]):
                    if (place := (batch.topic, batch.partition)) in ends:
                        if batch.position >= ends[place]:
                            del ends[place]
                        yield batch
        finally:
            for topic in {topic for topic, _ in stretches}:
                reader.drop(topic)

    def _poll(self, reader: Reader, topic: str) -> list[Batch]:
        deadline = time.monotonic() + _PATIENCE_S
        while not (batches := reader.poll(_POLL_S)):
            self._transport.spans(topic)  # a poll is silent about outages and deleted topics; this is not
            if time.monotonic() > deadline:
                raise Unreachable(f"the broker sent nothing of {topic}")
        return batches

    def release(self) -> None:
        """Stop fetching ahead, and forget what was fetched."""
        if self._reader is not None and self._at is not None:
            self._reader.drop(self._at[0])
        self._at = None

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = self._at = None
