"""The orders that this replica is serving, and how far any replica has served each order."""

from collections import OrderedDict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

from pydantic_core import to_json

from stream_bandit.limits import Limits
from stream_bandit.wire.pulls import Order
from stream_bandit.wire.rewards import Report
from stream_bandit_producers.gateway.tokens import Pull

# Reports that may wait for the writer. At this many no pull is handed out, so none is ever dropped.
MAX_UNSENT = 100_000


@dataclass(frozen=True)
class Source:
    """The record that brought an order. Times are Unix milliseconds."""

    partition: int
    offset: int
    sent_at: int
    expires_at: int


@dataclass(slots=True)
class _Open:
    id: str
    arm: str
    count: int
    payload: bytes
    source: Source
    by: str
    next_seq: int
    unsent: Report | None = None  # the `served` that the next pull extends


class Book:
    """Hands out one pull of each order in turn.

    Every replica serves an order from its lowest unserved pull upwards, so one number says how far it has
    come. With that, an order that is repeated or taken over goes on where it stopped.
    """

    def __init__(self, limits: Limits, new_tag: Callable[[], str]) -> None:
        # Twice the slots: an evicted arm's order may still be open beside its successor's.
        self._max_orders = 2 * limits.max_memory
        self._max_payload_bytes = limits.max_payload_bytes
        self._new_tag = new_tag
        self._open: dict[str, _Open] = {}
        self._turns: OrderedDict[str, _Open] = OrderedDict()
        self._reached: OrderedDict[str, int] = OrderedDict()
        self._unsent: list[Report] = []
        self._payload_bytes = 0

    def __len__(self) -> int:
        return len(self._open)

    def add(self, order: Order, source: Source) -> bool:
        """Take up an order, unless it is open already or was served to its end. False if there is no room."""
        if known := self._open.get(order.id):
            if source.expires_at >= known.source.expires_at:
                known.source = source
            return True
        reached = self._reached.get(order.id, 0)
        if reached >= order.count:
            return True
        payload = to_json(order.payload, inf_nan_mode="null")
        if len(self) >= self._max_orders or self._payload_bytes + len(payload) > self._max_payload_bytes:
            return False
        self._payload_bytes += len(payload)
        taken = _Open(order.id, order.arm, order.count, payload, source, self._new_tag(), reached)
        self._open[order.id] = self._turns[order.id] = taken
        return True

    def take(self, now: float, retired: Container[str]) -> tuple[str, bytes, Pull] | None:
        """The arm, payload and pull whose turn it is."""
        while self._turns and len(self._unsent) < MAX_UNSENT:
            order = next(iter(self._turns.values()))
            if now > order.source.expires_at:
                self._close(order)
            elif order.arm in retired:
                del self._turns[order.id]  # `sweep` gives it back its turn if the arm returns
            else:
                return order.arm, order.payload, self._serve(order)
        return None

    def note_served(self, order_id: str, reached: int) -> None:
        """Some replica has served the order's pulls below `reached`."""
        order = self._open.get(order_id)
        if order is None:
            self._remember(order_id, reached)
        elif reached > order.next_seq:
            order.next_seq, order.unsent = reached, None
            if reached >= order.count:
                self._close(order)

    def sweep(self, now: float, retired: Container[str], void_before: int) -> list[str]:
        """Close the orders that expired or were sent before `void_before`. Returns those of retired arms."""
        orphans = []
        for order in list(self._open.values()):
            if now > order.source.expires_at or order.source.sent_at < void_before:
                self._close(order)
            elif order.arm in retired:
                orphans.append(order.id)
            else:
                self._turns.setdefault(order.id, order)
        return orphans

    def report_gone(self, order_ids: Iterable[str], retired: Container[str]) -> None:
        for order_id in order_ids:
            order = self._open.get(order_id)
            if order and order.arm in retired and len(self._unsent) < MAX_UNSENT:
                self._unsent.append({"order": order_id, "gone": True})
                self._close(order)

    def keep_only(self, partitions: Container[int]) -> None:
        """Leave the orders of other partitions to their new owner."""
        for order in list(self._open.values()):
            if order.source.partition not in partitions:
                self._close(order)

    def first_offsets(self) -> dict[int, int]:
        """Per partition, the first record that a successor would still need."""
        first: dict[int, int] = {}
        for order in self._open.values():
            source = order.source
            first[source.partition] = min(source.offset, first.get(source.partition, source.offset))
        return first

    def drain(self) -> list[Report]:
        """The `served` and `gone` reports made since the last call."""
        reports, self._unsent = self._unsent, []
        for report in reports:
            if order := self._open.get(report["order"] or ""):
                order.unsent = None
        return reports

    def _serve(self, order: _Open) -> Pull:
        pull = Pull(order.id, order.next_seq, order.by)
        order.next_seq += 1
        if order.unsent is None:
            order.unsent = {"order": order.id, "seq": pull.seq, "served": True, "by": order.by}
            self._unsent.append(order.unsent)
        order.unsent["count"] = order.next_seq - (order.unsent["seq"] or 0)
        if order.next_seq == order.count:
            self._close(order)
        else:
            self._turns.move_to_end(order.id)
        return pull

    def _close(self, order: _Open) -> None:
        del self._open[order.id]
        self._turns.pop(order.id, None)
        self._payload_bytes -= len(order.payload)
        self._remember(order.id, order.next_seq)

    def _remember(self, order_id: str, reached: int) -> None:
        """Forgetting an order costs traffic only: the consumer counts no pull twice."""
        self._reached[order_id] = max(reached, self._reached.pop(order_id, 0))
        if len(self._reached) > self._max_orders:
            self._reached.popitem(last=False)
