"""One run of the engine without a broker: the arms topic is a list, and rewards come from a function."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stream_bandit.engine.engine import Engine, Need, Order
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

    `means` are in stream order. `reward` is called once for every order, in the order they were
    made, so a test that passes its own sees them all. `marks` are the ascending pull counts at which
    regret is recorded.
    """

    def __init__(
        self, engine: Engine, means: Sequence[float] | Floats, reward: Reward, marks: Sequence[int] = ()
    ) -> None:
        self.engine = engine
        self.regret = 0.0
        self._reward = reward
        self._gaps: list[float] = (np.max(means) - np.asarray(means, float)).tolist()
        self._pass_starts: list[int] = []
        self._marks = [math.inf, *reversed(marks)]
        self._curve: list[float] = []

    def run(self) -> Run:
        """Settle each round at once, up to the horizon."""
        engine = self.engine
        self.settle(list(engine.open.values()))
        engine.take_round()
        while not engine.finished:
            self.settle(self.next_round())
        return self.result()

    def next_round(self) -> list[Order]:
        """Serve the engine's reads until it orders or waits."""
        engine = self.engine
        while (need := engine.advance()) is not None:
            if need is Need.RECORDS:
                block = engine.cursor.next()[1] // _BLOCK
                engine.read(_records(block), (block + 1) * _BLOCK)
            elif need is Need.NEW_PASS:
                engine.begin_pass({0: (0, len(self._gaps))})
                self._pass_starts.append(engine.slots.settled)
            else:
                engine.sweep()
        return engine.take_round()

    def settle(self, orders: Sequence[Order]) -> None:
        engine, gaps, reward = self.engine, self._gaps, self._reward
        pulls, regret = 0, 0.0
        for order in orders:
            place, count = order.arm.stamp[1], order.count
            engine.settle(order, count, reward(place, count))
            pulls += count
            regret += gaps[place] * count
        self.regret += regret
        # A round's orders are served interleaved, so regret rises evenly across it.
        while pulls and (past := engine.slots.settled - self._marks[-1]) >= 0:
            self._curve.append(self.regret - regret * past / pulls)
            self._marks.pop()

    def result(self) -> Run:
        slots = self.engine.slots
        champion = slots.arm(slots.champion).stamp.offset if slots.champion >= 0 else -1
        return Run(
            regret=self.regret,
            champion=champion,
            simple_regret=self._gaps[champion] if champion >= 0 else max(self._gaps),
            pass_starts=self._pass_starts,
            rounds=self.engine.rounds,
            peak_arms_held=slots.peak,
            curve=np.array(self._curve),
        )


@functools.lru_cache(maxsize=32)
def _records(block: int) -> list[ArmRecord]:
    """An arm's id is its place, so all runs share these. The engine stops at the pass's end by itself."""
    places = range(block * _BLOCK, (block + 1) * _BLOCK)
    return [ArmRecord(str(place), b"{}", Stamp(0, place)) for place in places]
