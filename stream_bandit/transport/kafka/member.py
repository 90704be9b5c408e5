"""A member of a group: kafka-python's consumer keeps the membership, and either client's reader fetches."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from stream_bandit.transport.base import Batch, OffsetOutOfRange, Reader, TopicMissing, Unreachable
from stream_bandit.transport.kafka.admin import Admin
from stream_bandit.transport.kafka.membership import TEND_S, Membership

log = logging.getLogger(__name__)


class GroupMember:
    def __init__(self, admin: Admin, reader: Reader, group: str, topic: str) -> None:
        self._admin, self._reader, self._topic = admin, reader, topic
        self._membership = Membership(admin, group, topic)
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
            batches = self._read(min(max(deadline - now, 0), TEND_S))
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
