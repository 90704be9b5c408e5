"""The two writers of NAME.rewards.

They share no batch and never wake each other. If a click could hasten its pull's `served`, a crash would
lose the unclicked pulls and keep the clicked ones, and so flatter the arm.
"""

import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import Transport
from stream_bandit.wire.rewards import Report, encode_reports
from stream_bandit_producers.gateway.decider import Decider
from stream_bandit_producers.gateway.health import BrokerHealth

_SERVED_EVERY_S = 0.05
MAX_WAITING_REWARDS = 10_000


def _write(transport: Transport, topic: str, reports: Sequence[Report]) -> None:
    for receipt in [transport.send(topic, value, partition=0) for value in encode_reports(reports)]:
        receipt.wait()


class ServedWriter:
    """Sends the `served` and `gone` reports on a timer, and repeats a batch until Kafka has it."""

    def __init__(
        self, transport: Transport, topic: str, decider: Decider, health: BrokerHealth, stop: threading.Event
    ) -> None:
        self._transport, self._topic = transport, topic
        self._decider, self._health, self._stop = decider, health, stop
        self._batch: list[Report] = []

    def step(self) -> None:
        self._stop.wait(_SERVED_EVERY_S)
        self.flush()

    def flush(self) -> None:
        self._send()
        with self._decider.lock:
            self._batch = self._decider.pulls.drain()
        self._send()

    def _send(self) -> None:
        if self._batch:
            self._health.writing()
            _write(self._transport, self._topic, self._batch)
            self._health.written()
            self._batch = []


class RewardWriter:
    """Sends all the rewards that arrived during the last write as one record. Clients do the retrying."""

    def __init__(self, transport: Transport, topic: str) -> None:
        self._transport, self._topic = transport, topic
        self._waiting: queue.Queue[tuple[Report, Future[bool]]] = queue.Queue(MAX_WAITING_REWARDS)

    def submit(self, report: Report) -> Future[bool]:
        """Resolves to whether Kafka has the reward. If it is cancelled in time, it is not sent."""
        stored: Future[bool] = Future()
        try:
            self._waiting.put_nowait((report, stored))
        except queue.Full:
            stored.set_result(False)
        return stored

    def step(self) -> None:
        batch = []
        with suppress(queue.Empty):
            batch.append(self._waiting.get(timeout=0.2))
            batch += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
        batch = [(report, stored) for report, stored in batch if stored.set_running_or_notify_cancel()]
        try:
            _write(self._transport, self._topic, [report for report, _ in batch])
        except StreamBanditError:
            for _, stored in batch:
                stored.set_result(False)
            raise
        for _, stored in batch:
            stored.set_result(True)
