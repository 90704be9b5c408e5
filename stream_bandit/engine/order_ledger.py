"""Turns the rewards topic into settled orders. The same records always give the same result."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from stream_bandit.engine.engine import Engine
from stream_bandit.engine.progress import OpenOrder
from stream_bandit.engine.sent_order import PullTally, RangeBudget, SentOrder
from stream_bandit.engine.stored import LedgerState
from stream_bandit.limits import Limits
from stream_bandit.wire.base import Rejected
from stream_bandit.wire.rewards import Report

_FIRST_RESEND_MS = 2000
# Without a range, rewards still have to sum without overflow.
_UNBOUNDED = (-1e100, 1e100)


@dataclass(frozen=True)
class SettlingTerms:
    """When an order closes, and what a served pull without a reward then earns."""

    order_timeout_ms: int
    reward_wait_ms: int
    default_reward: float


class OrderLedger:
    def __init__(
        self, engine: Engine, terms: SettlingTerms, limits: Limits, on_reject: Callable[[int, Rejected], None]
    ) -> None:
        """`on_reject` is told the offset and cause of each rejection once, whatever is replayed."""
        self._engine = engine
        self._terms = terms
        self._on_reject = on_reject
        self._budget = RangeBudget(
            limits.max_ranges, limits.exceeded("max_ranges", "ranges of pulls pile up")
        )
        self._low, self._high = _UNBOUNDED if engine.settings.sigma else engine.settings.reward_range
        self._earliest_deadline = math.inf  # a lower bound
        self._counted_to = 0  # what lies before this offset is already in `counts`
        self._fresh = True
        self.sent_orders: dict[str, SentOrder] = {}
        self.position = 0
        self.counts: Counter[str] = Counter()  # rewards, defaulted, expired
        self.last_reward_at = 0
        self.last_progress_at = 0

    def open(self, order_id: str, order: OpenOrder, partition: int, now_ms: int) -> SentOrder:
        sent = self.sent_orders[order_id] = SentOrder(order_id, order, partition, self.position, 0, 0)
        self.renew(sent, now_ms)
        return sent

    def renew(self, sent: SentOrder, now_ms: int) -> None:
        """Start the clock of an order that has not been sent yet."""
        sent.expires_at = now_ms + self._terms.order_timeout_ms
        sent.resend_at = now_ms + _FIRST_RESEND_MS
        self._set_deadline(sent, sent.expires_at)

    def take(self, offset: int, timestamp: int, reports: Iterable[Report | Rejected]) -> None:
        """Apply one record. Offsets must rise."""
        self.position = offset + 1
        self._fresh = offset >= self._counted_to
        rewards = 0
        for report in reports:
            try:
                if isinstance(report, Rejected):
                    raise report
                reward, total = report.get("reward"), report.get("total")
                if reward is None and total is None:
                    self._notice(report, timestamp)
                else:
                    rewards += 1
                    if reward is not None and len(report) == 3 and self._next_in_line(report, reward):
                        self.last_reward_at = self.last_progress_at = timestamp
                    else:
                        self._reward(report, reward, total, timestamp)
            except Rejected as rejected:
                self._reject(rejected)
        if rewards and self._fresh:
            self.counts["rewards"] += rewards

    def tick_due(self, now_ms: int) -> bool:
        if self._earliest_deadline <= now_ms:
            self._earliest_deadline = min(
                (each.deadline for each in self.sent_orders.values()), default=math.inf
            )
        return self._earliest_deadline <= now_ms

    def stalled(self, now_ms: int) -> list[SentOrder]:
        """The orders to send again: unserved pulls, and no progress for a time that doubles."""
        due = []
        for sent in self.sent_orders.values():
            if sent.resend_at <= now_ms < sent.expires_at and sent.made < sent.order.count:
                if sent.made == sent.made_when_checked or not sent.resend_at:
                    due.append(sent)
                    sent.resends += 1
                sent.made_when_checked = sent.made
                sent.resend_at = now_ms + _FIRST_RESEND_MS * 2**sent.resends
        return due

    def _next_in_line(self, report: Report, reward: float) -> bool:
        """A short cut through `_reward` for the commonest report: a bare reward that follows the last one."""
        sent, seq = self.sent_orders.get(report.get("order") or ""), report.get("seq")
        if (
            sent is None
            or seq is None
            or (pulls := sent.pulls) is None
            or pulls.owners
            or pulls.early
            or not (seq + 1 < sent.order.count and self._low <= reward <= self._high)
            or not pulls.rewarded.extend(seq, seq + 1)
        ):
            return False
        sent.total += reward
        sent.rewarded += 1
        sent.made += 1
        return True

    def _reward(self, report: Report, reward: float | None, total: float | None, timestamp: int) -> None:
        start, count = report.get("seq"), report.get("count")
        if reward is not None and total is None and (count is None or count == 1):
            total, count = reward, 1
        elif reward is not None or total is None or count is None:
            raise Rejected("malformed", "it needs either `reward`, or `total` with `count`")
        sent = self.sent_orders.get(report.get("order") or "")
        if sent is None or start is None or start + count > sent.order.count:
            raise _misaddressed(report, sent, "late")
        if not self._low * count <= total <= self._high * count and not self._rounding(total / count):
            raise Rejected("out_of_range", f"{total / count:g} is outside {self._low:g},{self._high:g}")
        by = report.get("by")
        if sent.pulls is None and by is None and count == sent.order.count:
            sent.total, sent.rewarded, sent.made = total, count, count
        else:
            pulls = sent.pulls or self._track(sent)
            if report.get("served") and pulls.served.gaps(start, start + count):
                pulls.serve(start, start + count, by)
            pulls.reward(start, start + count, total, by)
        self.last_reward_at = self.last_progress_at = timestamp
        if sent.made == sent.order.count:
            self._all_made(sent, timestamp)

    def _rounding(self, mean: float) -> bool:
        """A producer's sum of rewards at the edge of the range may pass it in the last digits."""
        slack = 1e-9 * (self._high - self._low)
        return self._low - slack <= mean <= self._high + slack

    def _notice(self, report: Report, timestamp: int) -> None:
        if report.get("tick"):
            for due in [each for each in self.sent_orders.values() if each.deadline <= timestamp]:
                self._settle(due)
            return
        if not (report.get("gone") or report.get("served")):
            raise Rejected("malformed", "it has none of `reward`, `total`, `served`, `gone` and `tick`")
        sent = self.sent_orders.get(report.get("order") or "")
        start, count = report.get("seq"), report.get("count") or 1
        if sent is not None and report.get("gone"):
            self._engine.gone(sent.order)
            self._settle(sent)
        elif sent is None or start is None or start + count > sent.order.count:
            raise _misaddressed(report, sent, "late_notice")
        else:
            (sent.pulls or self._track(sent)).serve(start, start + count, report.get("by"))
            if sent.made == sent.order.count:
                self._all_made(sent, timestamp)
        self.last_progress_at = timestamp

    def _track(self, sent: SentOrder) -> PullTally:
        sent.pulls = PullTally(sent, self._budget)
        return sent.pulls

    def _all_made(self, sent: SentOrder, timestamp: int) -> None:
        if sent.pulls is not None and sent.pulls.served.size == sent.order.count:
            self._resolve(sent.pulls)
        if sent.rewarded == sent.order.count:
            self._settle(sent)
        elif timestamp + self._terms.reward_wait_ms < sent.deadline:
            self._set_deadline(sent, timestamp)

    def _set_deadline(self, sent: SentOrder, since: int) -> None:
        sent.deadline = since + self._terms.reward_wait_ms
        self._earliest_deadline = min(self._earliest_deadline, sent.deadline)

    def _resolve(self, pulls: PullTally) -> None:
        for rejected in pulls.resolve():
            self._reject(rejected)

    def _settle(self, sent: SentOrder) -> None:
        if sent.pulls is not None:
            self._resolve(sent.pulls)
            self._budget.left += sent.pulls.ranges
            sent.pulls = None
        del self.sent_orders[sent.id]
        defaulted = sent.made - sent.rewarded
        if sent.rewarded < sent.order.count:
            self.counts.update(defaulted=defaulted, expired=sent.order.count - sent.made)
        self._engine.settle(sent.order, sent.made, sent.total + defaulted * self._terms.default_reward)

    def _reject(self, rejected: Rejected) -> None:
        if self._fresh:
            self._on_reject(self.position - 1, rejected)

    def save(self) -> LedgerState:
        sent_orders = self.sent_orders.values()
        return {
            "open": [(each.id, each.order.number, each.partition, each.expires_at) for each in sent_orders],
            "replay_from": min((each.began for each in sent_orders), default=self.position),
            "counted_to": max(self._counted_to, self.position),
            "began": [each.began for each in sent_orders],
            "counts": dict(self.counts),
            "last_reward_at": self.last_reward_at,
        }

    def restore(self, saved: LedgerState) -> None:
        """After the engine's. Reading must go on from `position`; the open orders then count as stalled."""
        for (order_id, number, partition, expires_at), began in zip(
            saved["open"], saved["began"], strict=True
        ):
            sent = SentOrder(order_id, self._engine.open[number], partition, began, expires_at, 0)
            self._set_deadline(sent, expires_at)
            self.sent_orders[order_id] = sent
        self.position, self._counted_to = saved["replay_from"], saved["counted_to"]
        self.counts.update(saved["counts"])
        self.last_reward_at = saved["last_reward_at"]


def _misaddressed(report: Report, sent: SentOrder | None, closed: str) -> Rejected:
    if report.get("order") is None or (report.get("seq") is None and not report.get("gone")):
        return Rejected("malformed", "it needs `order` and `seq`")
    if sent is None:
        return Rejected(closed, "its order is not open: it is late, a repeat, or of no known order")
    return Rejected("bad_seq", f"its order has only {sent.order.count:,} pulls")
