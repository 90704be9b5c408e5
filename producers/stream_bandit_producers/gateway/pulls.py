"""Handing out the pulls of open orders, one to a view, and the reports that say so."""

import secrets
from collections.abc import Container, Iterable
from dataclasses import dataclass

from pydantic_core import to_json

from stream_bandit.limits import Limits
from stream_bandit.wire.base import Rejected
from stream_bandit.wire.pulls import Order
from stream_bandit.wire.rewards import Report
from stream_bandit_producers.gateway.tokens import ServedPull
from stream_bandit_producers.orders import OrderSource, TakenOrder, TakenOrders

# Reports that may wait for the writer. At this many no pull is handed out, so none is ever dropped.
MAX_UNSENT = 100_000


def new_tag() -> str:
    return secrets.token_urlsafe(9)


@dataclass(slots=True)
class _Serving:
    payload: bytes
    by: str
    unsent: Report | None = None  # the `served` that the next pull may extend


class OrderedPulls(TakenOrders[_Serving]):
    def __init__(self, limits: Limits) -> None:
        # Twice the slots: an evicted arm's order may still be open beside its successor's.
        super().__init__(2 * limits.max_memory)
        self._limits = limits
        self._unsent: list[Report] = []
        self._payload_bytes = 0

    def add(self, order: Order, source: OrderSource) -> None:
        """Raises `Rejected`. An order that finds no room waits until the consumer sends it again."""
        if pulls := self.to_open(order, source):
            payload = to_json(order.payload, inf_nan_mode="null")
            if self._payload_bytes + len(payload) > self._limits.max_payload_bytes:
                raise Rejected(
                    "overloaded", self._limits.exceeded("max_payload_bytes", "orders have no room")
                )
            self._payload_bytes += len(payload)
            self.open(order, pulls, source, _Serving(payload, new_tag()))

    def take(self, now_ms: float, retired: Container[str]) -> tuple[str, bytes, ServedPull] | None:
        """The arm, payload and pull whose turn it is."""
        for _ in range(len(self.by_id) if len(self._unsent) < MAX_UNSENT else 0):
            if (order := self.next(now_ms)) is None:
                break
            if order.arm not in retired:
                return order.arm, order.terms.payload, self._serve(order)
            self.advance(order, 0)
        return None

    def sweep(self, now_ms: float, retired: Container[str], void_before: int) -> list[str]:
        """Close the orders that expired or were sent before `void_before`. Returns those of retired arms."""
        for order in list(self.by_id.values()):
            if now_ms > order.source.expires_at or order.source.sent_at < void_before:
                self.close(order)
        return [order.id for order in self.by_id.values() if order.arm in retired]

    def report_gone(self, order_ids: Iterable[str], retired: Container[str]) -> None:
        for order_id in order_ids:
            order = self.by_id.get(order_id)
            if order and order.arm in retired and len(self._unsent) < MAX_UNSENT:
                self._unsent.append({"order": order_id, "gone": True})
                self.close(order)

    def drain(self) -> list[Report]:
        """The `served` and `gone` reports made since the last call."""
        reports, self._unsent = self._unsent, []
        for report in reports:
            if order := self.by_id.get(report["order"] or ""):
                order.terms.unsent = None
        return reports

    def close(self, order: TakenOrder[_Serving]) -> None:
        super().close(order)
        self._payload_bytes -= len(order.terms.payload)

    def _serve(self, order: TakenOrder[_Serving]) -> ServedPull:
        seq, report = order.next_seq, order.terms.unsent
        if report is None or (report["seq"] or 0) + (report["count"] or 0) != seq:
            report = {"order": order.id, "seq": seq, "count": 0, "served": True, "by": order.terms.by}
            self._unsent.append(report)
        report["count"], order.terms.unsent = (report["count"] or 0) + 1, report
        self.advance(order, 1)
        return ServedPull(order.id, seq, order.terms.by)
