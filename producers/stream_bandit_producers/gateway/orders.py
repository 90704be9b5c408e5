"""This replica's share of NAME.pulls."""

import logging
import time
from collections.abc import Callable

from stream_bandit.transport.base import Member, Record
from stream_bandit.wire.base import Rejected, parse
from stream_bandit.wire.pulls import Round
from stream_bandit_producers.gateway.book import Source
from stream_bandit_producers.gateway.desk import Desk
from stream_bandit_producers.gateway.health import Health

log = logging.getLogger(__name__)

_POLL_S = 0.2
_COMMIT_EVERY_S = 1.0
_PROBE_EVERY_S = 5.0


class OrderReader:
    """Fills the book, and commits no further than the first record with an order still open."""

    def __init__(self, member: Member, desk: Desk, health: Health, probe: Callable[[], object]) -> None:
        """`probe` raises if the topic was deleted, which a member is silent about."""
        self._member, self._desk, self._health, self._probe = member, desk, health, probe
        self._owned: frozenset[int] = frozenset()
        self._read: dict[int, int] = {}
        self._committed: dict[int, int] = {}
        self._commit_at = self._probe_at = 0.0

    def step(self) -> None:
        # Until then, it is not known which arms are retired and which pulls were served.
        if not self._health.caught_up.wait(_POLL_S):
            return
        if time.monotonic() >= self._probe_at and self._health.reachable():
            self._probe()
            self._probe_at = time.monotonic() + _PROBE_EVERY_S
        batches = self._member.poll(_POLL_S)
        for batch in batches:
            for record in batch.records:
                self._take_up(batch.topic, batch.partition, record)
            self._read[batch.partition] = batch.position
        owned = self._member.assigned()
        if owned != self._owned or not owned.issuperset(self._read):
            self._reassign(owned)
        if time.monotonic() >= self._commit_at and self._health.reachable():
            self._commit()

    def close(self) -> None:
        self._commit()
        self._member.close()

    def _take_up(self, topic: str, partition: int, record: Record) -> None:
        try:
            round_ = parse(Round, record.value)
        except Rejected as rejected:
            log.warning("skipped the record at offset %d of %s: %s", record.offset, topic, rejected)
            return
        if round_.expires_at < time.time() * 1000 or record.timestamp < self._desk.void_before:
            return
        source = Source(partition, record.offset, record.timestamp, round_.expires_at)
        with self._desk.lock:
            refused = sum(not self._desk.book.add(order, source) for order in round_.orders)
        if refused:
            log.warning(
                "no room for %d orders until they are sent again (--max-memory and --max-payload-bytes "
                "make room)",
                refused,
            )

    def _reassign(self, owned: frozenset[int]) -> None:
        log.info("serving the orders of partitions %s", sorted(owned))
        self._owned = owned
        self._read = {partition: at for partition, at in self._read.items() if partition in owned}
        with self._desk.lock:
            self._desk.book.keep_only(owned)

    def _commit(self) -> None:
        with self._desk.lock:
            positions = self._read | self._desk.book.first_offsets()
        if positions and positions != self._committed:
            self._member.commit(positions)
        self._committed, self._commit_at = positions, time.monotonic() + _COMMIT_EVERY_S
