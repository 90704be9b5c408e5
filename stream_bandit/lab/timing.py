"""Simulated time: how long a run takes when views are scarce and rewards are slow."""

import heapq
import math
from collections import deque
from dataclasses import dataclass

from stream_bandit.engine.progress import OpenOrder
from stream_bandit.lab.driver import Driver

# A consumer's round covers all that settled since its last one. Waking at most this often within one delay
# saves a policy step for every order, and lengthens an order's wait by 1% at most.
_WAKES_PER_DELAY = 100


@dataclass(frozen=True)
class Timing:
    seconds: float
    learning_share: float
    pass_seconds: list[float]  # of each pass that ended


class Traffic:
    """Views shared evenly among the orders with pulls left, as the gateway interleaves them.

    Every such order is served at the same pace, so one running count of views per order places them all:
    an order is done when that count has grown by its size.
    """

    def __init__(self, rate: float, delay: float) -> None:
        self.now = 0.0
        self._rate, self._delay = rate, delay
        self._views_each = 0.0
        self._serving: list[tuple[float, int, OpenOrder]] = []
        self._waiting: deque[tuple[float, OpenOrder]] = deque()

    def add(self, order: OpenOrder) -> None:
        heapq.heappush(self._serving, (self._views_each + order.count, order.number, order))

    def next_settled(self) -> list[OpenOrder]:
        """Move on to when the next order settles, and return all that have."""
        waiting = self._waiting
        due = waiting[0][0] if waiting else self._next_served() + self._delay
        self._serve_until(max(due, self.now + self._delay / _WAKES_PER_DELAY))
        settled = []
        while waiting and waiting[0][0] <= self.now:
            settled.append(waiting.popleft()[1])
        return settled

    def _next_served(self) -> float:
        if not self._serving:
            return math.inf
        return self.now + max(0.0, self._serving[0][0] - self._views_each) * len(self._serving) / self._rate

    def _serve_until(self, end: float) -> None:
        while (done := self._next_served()) <= end:
            self._views_each, _, order = heapq.heappop(self._serving)
            self.now = done
            self._waiting.append((done + self._delay, order))
        if self._serving:
            self._views_each += (end - self.now) * self._rate / len(self._serving)
        else:
            self._views_each = 0.0
        self.now = end


def run_timed(driver: Driver, rate: float, delay: float) -> Timing:
    """Run to the horizon with `rate` views a second. An order settles `delay` after its last pull.

    A pass ends when its last arm has been read and the orders that were open then have settled.
    """
    view = driver.view
    traffic = Traffic(rate, delay)
    starts: list[float] = []
    ends: list[float] = []
    last_orders: list[set[OpenOrder]] = []  # of each pass that has been read
    while not view.finished:
        for order in driver.next_round():
            traffic.add(order)
        starts += [traffic.now] * (view.passes - len(starts))
        while len(last_orders) < view.passes - (not view.pass_done):
            last_orders.append(set(view.open_orders))
        settled = traffic.next_settled()
        driver.settle(settled)
        for orders in last_orders[len(ends) :]:
            orders.difference_update(settled)
        while len(ends) < len(last_orders) and not last_orders[len(ends)]:
            ends.append(traffic.now)
    return Timing(
        seconds=traffic.now,
        learning_share=min(1.0, view.pulls / (rate * traffic.now)),
        pass_seconds=[end - start for start, end in zip(starts, ends, strict=False)],
    )
