"""Publishing arms."""

import logging
import queue
import threading
import time
from collections.abc import Iterable, Iterator

from pydantic_core import to_json

from stream_bandit.catalogue.rows import ListedArm
from stream_bandit.errors import InputError, StreamBanditError
from stream_bandit.transport.base import Transport
from stream_bandit.wire.arm_fields import ArmFields
from stream_bandit_producers.outbox import Outbox
from stream_bandit_producers.rate_limit import RateLimit

log = logging.getLogger(__name__)

#: A key and a value. A value of None retires the arm.
ArmRecord = tuple[bytes, bytes | None]

_IDLE_S = 0.2
_READ_AHEAD = 256
_PROGRESS_S = 10.0


def arm_records(arms: Iterable[ListedArm], fields: ArmFields | None = None) -> Iterator[tuple[bytes, bytes]]:
    """`fields` are those of the run, which looks for the id where they say."""
    warned = False
    for name, payload in arms:
        if fields:
            payload = fields.with_id(payload, name)
            if not (warned or fields.matches(payload)):
                warned = True
                log.warning(
                    "arms such as %r do not match the run's --where, so they count as retired", name[:80]
                )
        yield name.encode(), to_json(payload)


def as_they_come(records: Iterable[ArmRecord]) -> Iterator[ArmRecord | None]:
    """Read a stream in a thread, giving None while it is silent, so that writes are still seen to."""
    arrived: queue.Queue[ArmRecord | Exception] = queue.Queue(_READ_AHEAD)

    def read() -> None:
        try:
            for record in records:
                arrived.put(record)
            arrived.put(StopIteration())
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, name="input", daemon=True).start()
    while True:
        try:
            item = arrived.get(timeout=_IDLE_S)
        except queue.Empty:
            yield None
            continue
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            raise item
        yield item


class Feed:
    """Writes records to a topic that exists, at up to `rate` a second, and waits through outages."""

    def __init__(
        self, transport: Transport, topic: str, stop: threading.Event, rate: float | None = None
    ) -> None:
        # Naming the only partition spares the client hashing each key, a fifth of its work.
        partition = 0 if len(transport.spans(topic)) == 1 else None
        self._outbox: Outbox[bool] = Outbox(transport, topic, partition)
        self._topic, self._stop = topic, stop
        self._rate_limit = RateLimit(rate) if rate else None
        self._progress_at = time.monotonic() + _PROGRESS_S
        #: Both count what the broker has acknowledged.
        self.published = self.retired = 0

    def publish(self, records: Iterable[ArmRecord | None]) -> bool:
        """Return once the broker has them all (True), or has all that were sent before `stop` (False)."""
        try:
            whole = self._send(records)
            self._flush()
        except InputError as error:
            self._flush()
            raise InputError(f"{error}. {self._went_out()} before that") from None
        except StreamBanditError as error:
            if not self._outbox.outage:
                self._count(self._outbox.abandon())
            raise StreamBanditError(f"{error}. {self._went_out()}") from None
        return whole

    def _send(self, records: Iterable[ArmRecord | None]) -> bool:
        outbox, stopped = self._outbox, self._stop.is_set
        for record in records:
            if record is None:
                self._collect(wait=False)
            elif self._rate_limit:
                self._await_turn(self._rate_limit)
            while (outbox.full or outbox.outage) and not stopped():
                self._collect(wait=True)
            if stopped():
                return False
            if record is not None:
                outbox.put(record[0], record[1], record[1] is None)
        return True

    def _await_turn(self, limit: RateLimit) -> None:
        self._collect(wait=False)
        while (early_s := limit.next_at - time.monotonic()) > 0 and not self._stop.wait(
            min(early_s, _IDLE_S)
        ):
            self._collect(wait=False)
        limit.spend(1, time.monotonic())

    def _flush(self) -> None:
        while self._outbox:
            if self._outbox.outage and self._stop.is_set():
                raise StreamBanditError(f"stopped, and {self._outbox.outage.cause}")
            self._collect(wait=True)

    def _collect(self, *, wait: bool) -> None:
        self._count(retirements := self._outbox.collect(wait=wait))
        if retirements and time.monotonic() > self._progress_at:
            log.info("%s to %s so far", self._went_out(), self._topic)
            self._progress_at = time.monotonic() + _PROGRESS_S

    def _count(self, retirements: list[bool]) -> None:
        self.retired += sum(retirements)
        self.published += len(retirements) - sum(retirements)

    def _went_out(self) -> str:
        return f"{self.published:,} arm{'s' * (self.published != 1)} went out"
