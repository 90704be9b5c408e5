"""Which arm to show: an open order's, else the champion, else the best arm that is left."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from pydantic_core import to_json

from stream_bandit.limits import Limits
from stream_bandit.wire.pulls import Order
from stream_bandit.wire.status import Status
from stream_bandit_producers.gateway.arms import RecentArms
from stream_bandit_producers.gateway.pulls import OrderedPulls
from stream_bandit_producers.gateway.tokens import ServedPull
from stream_bandit_producers.orders import OrderSource


class Choice(NamedTuple):
    arm: str
    payload: bytes
    pull: ServedPull | None  # None if the decision is not learned from


class Decider:
    """All that a decision depends on. Threads hold `lock` to use `pulls` or `arms`, and never across I/O."""

    def __init__(self, limits: Limits, explore_share: float, draw: Callable[[], float]) -> None:
        self.lock = threading.Lock()
        #: Set once it is known which arms are retired and which pulls were served.
        self.ready = threading.Event()
        self.pulls = OrderedPulls(limits)
        self.arms = RecentArms(limits.max_retirements)
        self.status: Status | None = None
        self._explore_share = explore_share
        self._draw = draw
        self.ranked: list[tuple[str, bytes]] = []

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return self.status.reward_range if self.status else (0.0, 1.0)

    @property
    def void_before(self) -> int:
        """Orders sent before the run finished or was reset have nobody waiting for them."""
        if (status := self.status) is None:
            return 0
        was_reset = status.algorithm is None and status.champion is None
        return status.updated_at if was_reset or status.state == "finished" else 0

    def set_status(self, status: Status) -> None:
        ranked = [(other.arm, other.payload) for other in status.runners_up]
        if status.champion is not None:
            ranked.insert(0, (status.champion, status.champion_payload or {}))
        self.ranked = [(arm, to_json(payload, inf_nan_mode="null")) for arm, payload in ranked]
        self.status = status

    def add_orders(self, orders: list[Order], source: OrderSource, now: float) -> None:
        if now <= source.expires_at and source.sent_at >= self.void_before:
            with self.lock:
                for order in orders:
                    self.pulls.add(order, source)

    def decide(self, now: float, may_learn: bool) -> Choice | None:
        """`now` is in Unix milliseconds. None if there is no arm at all."""
        with self.lock:
            explore = may_learn and self._draw() < self._explore_share
            if explore and (taken := self.pulls.take(now, self.arms.retired)):
                arm, payload, pull = taken
                return Choice(arm, self.arms.payload(arm, payload), pull)
            return self._best()

    def has_arm(self) -> bool:
        with self.lock:
            return self._best() is not None or bool(self.pulls.by_id)

    def _best(self) -> Choice | None:
        for arm, payload in self.ranked:
            if arm not in self.arms.retired:
                return Choice(arm, self.arms.payload(arm, payload), None)
        spare = self.arms.any_live()
        return Choice(*spare, None) if spare else None
