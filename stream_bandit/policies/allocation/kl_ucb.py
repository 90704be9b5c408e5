"""KL-UCB."""

import math

import numpy as np

from stream_bandit.policies.allocation.base import IndexAllocation
from stream_bandit.policies.allocation.hold_all import HoldAll
from stream_bandit.policies.base import Floats
from stream_bandit.policies.kl import bernoulli_kl

_EDGE = 1e-15
_NEWTON_STEPS = 5


class KlUcbRule(IndexAllocation):
    name = "kl-ucb"
    needs_range = True

    def scores(self, pulls: Floats, sums: Floats, spent: int, left: float) -> Floats:
        return upper_bound(sums / pulls, math.log(max(spent, 2)) / pulls)

    def pulls_at(self, level: Floats, means: Floats, spent: int, left: float) -> Floats:
        return math.log(spent) / bernoulli_kl(means, level)


def upper_bound(means: Floats, divergence: Floats) -> Floats:
    """The largest q with kl(mean, q) ≤ `divergence`, which must be above 0.

    In y = −ln(1 − q) the divergence is convex and has no pole, so Newton's method converges from above.
    """
    p = np.minimum(np.maximum(means, _EDGE), 1 - _EDGE)
    rest = 1 - p
    target = divergence - p * np.log(p) - rest * np.log(rest)
    # Both starts are above the root: the first is close for large counts, the second near q = 1.
    near = p + np.sqrt(2 * divergence * p * rest) + 2 * divergence * rest
    y = np.where(near < 1, -np.log1p(-np.minimum(near, 1 - _EDGE)), math.inf)
    y = np.minimum(y, target / rest)
    for _ in range(_NEWTON_STEPS):
        q = -np.expm1(-y)
        y -= (rest * y - p * np.log(q) - target) / np.maximum(1 - p / q, _EDGE)
    bound: Floats = -np.expm1(-y)
    return bound


class KlUcb(HoldAll):
    """Play each arm once, then the one with the largest q such that n·kl(mean, q) ≤ ln t.

    Holds all arms, in one pass. Garivier and Cappé, 2011.
    """

    rule = KlUcbRule
