"""Which pulls are served when. Orders in, reports out, and no I/O."""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from stream_bandit.catalogue.rewards import NoDistribution, distribution
from stream_bandit.wire.base import Rejected
from stream_bandit.wire.pulls import Order
from stream_bandit.wire.rewards import Report
from stream_bandit_producers.pace import Pace
from stream_bandit_producers.simulator.behaviour import Behaviour
from stream_bandit_producers.simulator.draws import Draws, OpenOrder, Place
from stream_bandit_producers.simulator.ledger import Ledger
from stream_bandit_producers.simulator.truth import Truth

# Twice the default limit on M, since a slot has one order open.
MOST_OPEN = 200_000
MOST_REMEMBERED = 200_000
MOST_DELAYED = 1_000_000
# A step ends after about this many reports, so that a huge order starves nothing and fills no buffer.
_REPORTS_PER_STEP = 2000
_PER_PULL_STRETCH = 500
# Under --rate, open orders take turns this many times a second.
_TURNS_PER_S = 200


@dataclass
class Answer:
    """Reports to write. The ledger holds each of `places` once for them."""

    reports: list[Report] = field(default_factory=list)
    places: set[Place] = field(default_factory=set)


class Desk:
    """`now` is monotonic seconds, and `now_ms` Unix time."""

    def __init__(
        self, behaviour: Behaviour, truth: Truth, ledger: Ledger, warn: Callable[[str], None]
    ) -> None:
        self._behaviour, self._truth, self._ledger, self._warn = behaviour, truth, ledger, warn
        self._draws, self._pace = Draws(behaviour), Pace(behaviour.rate)
        self._stretch = _PER_PULL_STRETCH if behaviour.per_pull else 2**63
        if behaviour.rate:
            self._stretch = min(self._stretch, max(1, int(behaviour.rate / _TURNS_PER_S)))
        self._open: OrderedDict[str, OpenOrder] = OrderedDict()
        self._closed: OrderedDict[str, None] = OrderedDict()
        self._delayed: deque[tuple[float, OpenOrder, int, int]] = deque()
        self._turns: Counter[str] = Counter()
        self._answer = Answer()
        self.regret = 0.0
        self.pulls_served = 0

    def knows(self, order: Order) -> bool:
        return order.id in self._open or order.id in self._closed

    def take(self, order: Order, expires_at: int, place: Place) -> None:
        """Open an order. Of a repeat, serve only what the consumer says that it lacks.

        After a take-over our totals may overlap the last simulator's, and those are refused whole.
        """
        start, stop = order.unserved or (0, order.count)
        if not start < stop <= order.count:
            raise Rejected("malformed", "`unserved` is not a stretch of its order")
        if begun := self._open.get(order.id):
            begun.served = max(begun.served, min(start, begun.count - 1))
            return
        if order.id in self._closed and not order.unserved:
            return
        if len(self._open) >= MOST_OPEN:
            raise Rejected("overloaded", f"{MOST_OPEN:,} orders are open already; start more simulators")
        try:
            pays = distribution(order.payload)
        except NoDistribution as cause:
            self._warn(f"answering gone for the arm {order.arm[:80]!r}, since {cause}")
            self._say([{"order": order.id, "gone": True}], place)
            self._remember(order.id)
            return
        turn = self._next_turn(order.arm)
        self._open[order.id] = OpenOrder(order.id, order.arm, stop, expires_at, pays, turn, place, start)
        self._ledger.hold(place)

    def give_up(self, partitions: Collection[int]) -> None:
        """Drop the open orders of partitions that another simulator now reads."""
        for order in [order for order in self._open.values() if order.place[0] in partitions]:
            self._ledger.release(self._open.pop(order.id).place)
        self._ledger.forget(partitions)

    def due_at(self) -> float:
        """When `step` next has work, if no order arrives."""
        delayed_at = self._delayed[0][0] if self._delayed else math.inf
        return min(delayed_at, self._pace.next_at) if self._can_serve() else delayed_at

    def step(self, now: float, now_ms: float) -> Answer:
        reports, delayed = self._answer.reports, self._delayed
        while delayed and delayed[0][0] <= now and len(reports) < _REPORTS_PER_STEP:
            _, order, seq, count = delayed.popleft()
            self._say(self._draws.reports(order, seq, count), order.place)
            self._ledger.release(order.place)
        while self._can_serve() and self._pace.next_at <= now and len(reports) < _REPORTS_PER_STEP:
            self._serve(next(iter(self._open.values())), now, now_ms)
        answer, self._answer = self._answer, Answer()
        return answer

    def _next_turn(self, arm: str) -> int:
        alive = self._truth.alive
        if len(self._turns) > len(alive) + MOST_REMEMBERED:  # or arms that come and go would pile up
            self._turns = Counter({known: turns for known, turns in self._turns.items() if known in alive})
        self._turns[arm] += 1
        return self._turns[arm]

    def _can_serve(self) -> bool:
        return bool(self._open) and len(self._delayed) < MOST_DELAYED

    def _serve(self, order: OpenOrder, now: float, now_ms: float) -> None:
        """Give the order its turn, and put it at the back of the queue."""
        if now_ms <= order.expires_at:
            if order.arm in self._truth.retired:
                self._say([{"order": order.id, "gone": True}], order.place)
            else:
                self._pull(order, min(self._stretch, order.count - order.served), now)
                if order.served < order.count:
                    self._open.move_to_end(order.id)
                    return
        del self._open[order.id]
        self._remember(order.id)
        self._ledger.release(order.place)

    def _pull(self, order: OpenOrder, count: int, now: float) -> None:
        behaviour, seq = self._behaviour, order.served
        order.served += count
        self._pace.spend(count, now)
        self.regret += count * max(self._truth.best - order.pays.mean, 0.0)
        self.pulls_served += count
        # Without `served`, a pull whose reward is slow or lost would look as if it had never been made.
        if behaviour.delay or behaviour.loss:
            self._say([{"order": order.id, "seq": seq, "count": count, "served": True}], order.place)
        if behaviour.delay:
            self._delayed.append((now + behaviour.delay, order, seq, count))
            self._ledger.hold(order.place)
        else:
            self._say(self._draws.reports(order, seq, count), order.place)

    def _say(self, reports: list[Report], place: Place) -> None:
        self._answer.reports += reports
        if reports and place not in self._answer.places:
            self._answer.places.add(place)
            self._ledger.hold(place)

    def _remember(self, order: str) -> None:
        self._closed[order] = None
        if len(self._closed) > MOST_REMEMBERED:
            self._closed.popitem(last=False)
