"""Following every partition of a topic from its start."""

import logging
import time

from stream_bandit.transport.base import Batch, OffsetOutOfRange, Transport

log = logging.getLogger(__name__)

_REFRESH_S = 5.0


class Follower:
    """Holds a position for each partition and nothing else. Belongs to one thread.

    `poll` and `refresh` raise `Unreachable` and `TopicMissing`, and may be called again.
    """

    def __init__(self, transport: Transport, topic: str, refresh_s: float = _REFRESH_S) -> None:
        self._transport, self._topic, self._refresh_s = transport, topic, refresh_s
        self._reader = transport.reader(follow=True)
        self._positions: dict[int, int] = {}
        self._ends: dict[int, int] | None = None
        self._refresh_at = 0.0

    @property
    def caught_up(self) -> bool:
        """Whether `poll` has returned all that the topic held at the last `refresh`."""
        ends = self._ends
        return ends is not None and all(self._positions[partition] >= end for partition, end in ends.items())

    def refresh(self) -> None:
        """Take fresh end offsets, and begin on partitions that were added."""
        spans = self._transport.spans(self._topic)
        for partition, span in spans.items():
            if partition not in self._positions:
                self._seek(partition, span.start)
        self._ends = {partition: span.end for partition, span in spans.items()}
        self._refresh_at = time.monotonic() + self._refresh_s

    def poll(self, timeout_s: float) -> list[Batch]:
        """The next records. Refreshes every `refresh_s`, which is also how an outage comes to light."""
        if time.monotonic() >= self._refresh_at:
            self.refresh()
        try:
            batches = self._reader.poll(timeout_s)
        except OffsetOutOfRange as error:
            log.warning("%s: reading on from its earliest record", error)
            self._reader.drop(self._topic)
            kept = {
                partition: at for partition, at in self._positions.items() if partition != error.partition
            }
            self._positions, self._ends, self._refresh_at = {}, None, 0.0
            for partition, offset in kept.items():
                self._seek(partition, offset)
            return []
        for batch in batches:
            self._positions[batch.partition] = batch.position
        return batches

    def close(self) -> None:
        self._reader.close()

    def _seek(self, partition: int, offset: int) -> None:
        self._reader.seek(self._topic, partition, offset)
        self._positions[partition] = offset
