"""UCB1."""

import math

import numpy as np

from stream_bandit.policies.allocation.base import IndexAllocation
from stream_bandit.policies.allocation.hold_all import HoldAll
from stream_bandit.policies.base import Floats


class Ucb1Rule(IndexAllocation):
    name = "ucb1"

    def scores(self, pulls: Floats, sums: Floats, spent: int, left: float) -> Floats:
        return sums / pulls + np.sqrt(self._width(spent) / pulls)

    def pulls_at(self, level: Floats, means: Floats, spent: int, left: float) -> Floats:
        return self._width(spent) / np.square(level - means)

    def _width(self, spent: int) -> float:
        return 2 * math.log(spent) * self.spread * self.spread


class Ucb1(HoldAll):
    """Play each arm once, then the largest mean + √(2 ln t / n); with `--sigma`, √(8σ² ln t / n).

    Holds all arms, in one pass. Auer, Cesa-Bianchi and Fischer, 2002.
    """

    rule = Ucb1Rule
