"""MOSS."""

import math

import numpy as np

from stream_bandit.policies.allocation.base import IndexAllocation
from stream_bandit.policies.allocation.hold_all import HoldAll
from stream_bandit.policies.base import Floats


class MossRule(IndexAllocation):
    name = "moss"

    def scores(self, pulls: Floats, sums: Floats, spent: int, left: float) -> Floats:
        fair = _fair_share(len(pulls), spent, left)
        return sums / pulls + self.spread * np.sqrt(np.log(np.maximum(fair / pulls, 1)) / pulls)

    def pulls_at(self, level: Floats, means: Floats, spent: int, left: float) -> Floats:
        # n·d² = ln(fair/n) is solved by n = W(fair·d²)/d².
        squared = np.square((level - means) / self.spread)
        return _lambert_w(_fair_share(len(means), spent, left) * squared) / squared


def _fair_share(arms: int, spent: int, left: float) -> float:
    return (spent if left == math.inf else spent + left) / arms


def _lambert_w(x: Floats) -> Floats:
    """The w with w·e^w = x, for x > 0, by Newton's method."""
    w: Floats = np.log1p(x)
    for _ in range(3):
        w = w * (1 + np.log(x / w)) / (1 + w)
    return w


class Moss(HoldAll):
    """Play each arm once, then the largest mean + √(max(0, ln(T/(K·n))) / n).

    Without a horizon, t stands for T. Holds all arms, in one pass. Audibert and Bubeck, 2009.
    """

    rule = MossRule
