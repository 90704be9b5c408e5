"""One run of the engine without a broker: the arms topic is a list, and rewards come from a function."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stream_bandit.engine.engine import Engine, Need
from stream_bandit.engine.progress import OpenOrder
from stream_bandit.policies.base import Floats
from stream_bandit.wire.stamps import ArmRecord, Stamp

#: The summed reward of (an arm's place in the stream, a number of pulls).
Reward = Callable[[int, int], float]

_BLOCK = 1024


@dataclass(frozen=True)
class Run:
    regret: float
    champion: int  # its place in the stream, or -1 if the policy ended with no arm
    simple_regret: float
    pass_starts: list[int]  # the pulls settled when each pass began
    rounds: int
    peak_arms_held: int
    curve: Floats  # the regret at each mark


class Driver:
    """Plays the broker and the reward producer for an engine, new or restored.

    `reward` is called once for every order, in the order they were made.
    """

    def __init__(self, engine: Engine, arms: int, reward: Reward) -> None:
        self.engine, self.view = engine, engine.view
        self.pass_starts: list[int] = []
        self._arms, self._reward = arms, reward

    def play(self) -> None:
        """Settle each round at once, up to the horizon."""
        self.settle(list(self.view.open_orders))
        self.engine.take_progress()
        while not self.view.finished:
            self.settle(self.next_round())

    def next_round(self) -> list[OpenOrder]:
        """Serve the engine's reads until it orders or waits."""
        engine = self.engine
        while (need := engine.advance()) is not None:
            if need is Need.RECORDS:
                block = self.view.wanted.offset // _BLOCK
                engine.read(_records(block), (block + 1) * _BLOCK)
            elif need is Need.NEW_PASS:
                engine.begin_pass({0: (0, self._arms)})
                self.pass_starts.append(self.view.pulls)
            else:
                engine.sweep()
        return engine.take_progress().orders

    def settle(self, orders: Sequence[OpenOrder]) -> None:
        for order in orders:
            self.engine.settle(order, order.count, self._reward(order.stamp.offset, order.count))


class ScoringDriver(Driver):
    """Also knows the true `means`, in stream order, and records the regret at the ascending `marks`."""

    def __init__(
        self, engine: Engine, means: Sequence[float] | Floats, reward: Reward, marks: Sequence[int] = ()
    ) -> None:
        super().__init__(engine, len(means), reward)
        self.regret = 0.0
        self._gaps: list[float] = (np.max(means) - np.asarray(means, float)).tolist()
        self._marks = [math.inf, *reversed(marks)]
        self._curve: list[float] = []

    def run(self) -> Run:
        self.play()
        return self.result()

    def settle(self, orders: Sequence[OpenOrder]) -> None:
        super().settle(orders)
        pulls, regret = 0, 0.0
        for order in orders:
            pulls += order.count
            regret += self._gaps[order.stamp.offset] * order.count
        self.regret += regret
        # A round's orders are served interleaved, so regret rises evenly across it.
        while pulls and (past := self.view.pulls - self._marks[-1]) >= 0:
            self._curve.append(self.regret - regret * past / pulls)
            self._marks.pop()

    def result(self) -> Run:
        champion = next((int(leader.arm) for leader in self.view.leaders(1)), -1)
        return Run(
            regret=self.regret,
            champion=champion,
            simple_regret=self._gaps[champion] if champion >= 0 else max(self._gaps),
            pass_starts=self.pass_starts,
            rounds=self.view.rounds,
            peak_arms_held=self.view.peak_arms_held,
            curve=np.array(self._curve),
        )


@functools.lru_cache(maxsize=32)
def _records(block: int) -> list[ArmRecord]:
    """An arm's id is its place, so all runs share these. The engine stops at the pass's end by itself."""
    places = range(block * _BLOCK, (block + 1) * _BLOCK)
    return [ArmRecord(str(place), b"{}", Stamp(0, place)) for place in places]
