"""The loop that joins the desk to a transport."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

from stream_bandit.limits import Limits
from stream_bandit.transport.base import Batch, Member, Transport
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.base import Rejected, parse
from stream_bandit.wire.pulls import Order, Round
from stream_bandit.wire.rewards import encode_reports
from stream_bandit_producers.outbox import Outbox
from stream_bandit_producers.simulator.behaviour import Behaviour
from stream_bandit_producers.simulator.desk import Answer, Desk
from stream_bandit_producers.simulator.draws import Place
from stream_bandit_producers.simulator.faults import Faults
from stream_bandit_producers.simulator.ledger import Ledger
from stream_bandit_producers.simulator.watcher import Watcher

log = logging.getLogger(__name__)

STATES = ("reading_arms", "serving", "broker_unreachable")

_IDLE_S = 0.2
# Paced pulls wait this long for company, rather than take a record each.
_LEAST_WAIT_S = 0.01
_COMMIT_S = 0.5
# How long an arm that is not on the topic spares later ones the search.
_UNKNOWN_S = 5.0


class Simulator:
    """`run` serves orders until `stop` is set. Other threads may read the properties at any time."""

    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        behaviour: Behaviour,
        limits: Limits | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._transport, self._topics, self._clock = transport, topics, clock
        self._faults, self._ledger = Faults(), Ledger()
        self._watcher = Watcher(transport, topics, limits or Limits(), self._faults)
        self._desk = Desk(behaviour, self._watcher.truth, self._ledger, self._faults.warn)
        self._outbox: Outbox[list[Place]] = Outbox(transport, topics.rewards, partition=0)
        self._assigned: frozenset[int] = frozenset()
        self._committed: dict[int, int] = {}
        self._commit_at = self._search_at = 0.0
        self._has_served = self._waiting = False

    @property
    def regret(self) -> float:
        """Against the best arm alive when each pull was served."""
        return self._desk.regret

    @property
    def pulls_served(self) -> int:
        return self._desk.pulls_served

    @property
    def rejected(self) -> dict[tuple[str, str], int]:
        """Records, by the topic's role and the reason."""
        return dict(self._faults.rejected)

    @property
    def state(self) -> str:
        if self._outbox.outage or self._watcher.outage:
            return "broker_unreachable"
        return "serving" if self._watcher.caught_up else "reading_arms"

    def run(self, stop: threading.Event) -> None:
        """Raises `Unreachable` only at the start: later outages are waited out."""
        self._topics.ensure(self._transport, ("arms", "pulls", "rewards"))
        member = self._transport.member(f"{self._topics.name}.reward", self._topics.pulls)
        self._watcher.start()
        log.info("serving the orders of %s", self._topics.pulls)
        with closing(member), closing(self._watcher):
            while not stop.is_set():
                self._step(member, stop)
            while self._outbox and self.state != "broker_unreachable":
                self._collect(wait=True)
            self._commit(member)

    def _step(self, member: Member, stop: threading.Event) -> None:
        self._check()
        wait_s = self._desk.due_at() - time.monotonic()
        held_up = self._outbox.full or self._outbox.outage is not None
        if held_up:
            wait_s = _IDLE_S if self._outbox.outage else _LEAST_WAIT_S
        batches = member.poll(0 if wait_s <= 0 else min(max(wait_s, _LEAST_WAIT_S), _IDLE_S))
        if (assigned := member.assigned()) != self._assigned:
            self._desk.give_up(self._assigned - assigned)
            self._assigned = assigned
        for batch in batches:
            if not self._take(batch, stop):
                return
        if not held_up:
            self._write(self._desk.step(time.monotonic(), self._clock() * 1000))
        # The answer is on its way, so the rest delays nobody.
        self._collect(wait=False)
        if time.monotonic() >= self._commit_at:
            self._commit(member)

    def _take(self, batch: Batch, stop: threading.Event) -> bool:
        for record in batch.records:
            try:
                round_ = parse(Round, record.value)
                if self._clock() * 1000 > round_.expires_at:
                    continue
                if not self._learn_arms(round_.orders, stop):
                    return False
                for order in round_.orders:
                    self._desk.take(order, round_.expires_at, (batch.partition, record.offset))
            except Rejected as fault:
                self._faults.reject("pulls", batch, record.offset, fault)
        self._ledger.read_to(batch.partition, batch.position)
        return True

    def _learn_arms(self, orders: list[Order], stop: threading.Event) -> bool:
        """Read the arms to a fresh end before the first order, and whenever the consumer has read further."""
        truth = self._watcher.truth
        strangers = [o.arm for o in orders if o.arm not in truth.alive and not self._desk.knows(o)]
        searching = time.monotonic() >= self._search_at
        if self._has_served and not any(searching or arm in truth.retired for arm in strangers):
            return True
        caught_up = self._watcher.catch_up()
        while not caught_up.wait(_IDLE_S):
            self._check()
            if stop.is_set():
                return False
        self._has_served = True
        if unknown := [arm for arm in strangers if arm not in truth.alive and arm not in truth.retired]:
            self._search_at = time.monotonic() + _UNKNOWN_S
            self._faults.warn(
                f"the ordered arm {unknown[0][:80]!r} is not on {self._topics.arms}, so regret may be wrong. "
                "Does `run` have another --arms-topic?"
            )
        return True

    def _write(self, answer: Answer) -> None:
        for number, value in enumerate(encode_reports(answer.reports)):
            if number:
                for place in answer.places:
                    self._ledger.hold(place)
            self._outbox.put(None, value, list(answer.places))

    def _collect(self, *, wait: bool) -> None:
        for places in self._outbox.collect(wait=wait):
            for place in places:
                self._ledger.release(place)

    def _commit(self, member: Member) -> None:
        if (positions := self._ledger.positions()) != self._committed:
            member.commit(positions)
        self._committed, self._commit_at = positions, time.monotonic() + _COMMIT_S

    def _check(self) -> None:
        self._watcher.check()
        outage = self._outbox.outage or self._watcher.outage
        if outage and not self._waiting:
            log.warning("%s: waiting for it", outage)
        elif self._waiting and not outage:
            log.info("Kafka answers again")
        self._waiting = outage is not None
