"""Writes that outlast an outage: each record is kept, and sent again, until the broker has it."""

import time
from collections import deque
from contextlib import suppress
from typing import Generic, TypeVar

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import Receipt, Transport, Unreachable
from stream_bandit.transport.outage import RETRY_S, Outage

MOST_RECORDS = 8192
MOST_BYTES = 8 * 1024 * 1024

Tag = TypeVar("Tag")


class Outbox(Generic[Tag]):
    """Keeps the order of each key's records. One that timed out may have landed, and is then written twice.

    It is bounded as long as the caller puts nothing while it is `full`.
    """

    def __init__(self, transport: Transport, topic: str, partition: int | None = None) -> None:
        self._transport, self._topic, self._partition = transport, topic, partition
        self._sent: deque[tuple[Receipt, bytes | None, bytes | None, Tag]] = deque()
        self._unsent: deque[tuple[bytes | None, bytes | None, Tag]] = deque()
        self._acknowledged: list[Tag] = []
        self._records = self._bytes = 0
        self._retry_at = 0.0
        #: Why writes are waiting, until one is acknowledged again.
        self.outage = Outage()

    def __len__(self) -> int:
        return self._records

    @property
    def full(self) -> bool:
        return self._records >= MOST_RECORDS or self._bytes >= MOST_BYTES

    def put(self, key: bytes | None, value: bytes | None, tag: Tag) -> None:
        self._records += 1
        self._bytes += len(value or b"")
        if self._unsent:
            self._unsent.append((key, value, tag))
        else:
            self._send(key, value, tag)

    def collect(self, *, wait: bool = False) -> list[Tag]:
        """The tags of the records acknowledged since the last call. `wait` is for the oldest one."""
        if self._unsent:
            self._send_again(wait)
        sent = self._sent
        while sent and (wait or sent[0][0].done()):
            try:
                sent[0][0].wait()
            except Unreachable as error:
                self._take_back(error)
                break
            _, _, value, tag = sent.popleft()
            self._settle(value, tag)
            self.outage.note(None)
            wait = False
        tags, self._acknowledged = self._acknowledged, []
        return tags

    def abandon(self) -> list[Tag]:
        """After a refusal: the tags of the other records that landed. Nothing is sent again."""
        while self._sent:
            receipt, _, value, tag = self._sent.popleft()
            with suppress(StreamBanditError):
                receipt.wait()
                self._settle(value, tag)
        return self._acknowledged

    def _settle(self, value: bytes | None, tag: Tag) -> None:
        self._records -= 1
        self._bytes -= len(value or b"")
        self._acknowledged.append(tag)

    def _send(self, key: bytes | None, value: bytes | None, tag: Tag) -> bool:
        try:
            self._sent.append(
                (self._transport.send(self._topic, value, key, self._partition), key, value, tag)
            )
        except Unreachable as error:
            self._unsent.appendleft((key, value, tag))
            self._take_back(error)
            return False
        return True

    def _send_again(self, wait: bool) -> None:
        if (early_s := self._retry_at - time.monotonic()) > 0:
            if not wait:
                return
            time.sleep(early_s)
        while self._unsent and self._send(*self._unsent.popleft()):
            pass

    def _take_back(self, error: Unreachable) -> None:
        """Queue what failed, and with it any later record of the same key, which must land after it."""
        failed, keys = [], set()
        while self._sent:
            receipt, key, value, tag = self._sent.popleft()
            if (key is None or key not in keys) and _landed(receipt):
                self._settle(value, tag)
            else:
                failed.append((key, value, tag))
                keys.add(key)
        self._unsent.extendleft(reversed(failed))
        self.outage.note(
            error if self._unsent else None
        )  # a late acknowledgement may have left nothing to do
        self._retry_at = time.monotonic() + RETRY_S


def _landed(receipt: Receipt) -> bool:
    try:
        receipt.wait()
    except Unreachable:
        return False
    return True
