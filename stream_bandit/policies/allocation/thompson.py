"""Thompson sampling."""

import numpy as np

from stream_bandit.policies.allocation.base import ScoringAllocation
from stream_bandit.policies.allocation.hold_all import HoldAll
from stream_bandit.policies.base import Floats

MOST_DRAWS = 256
# Bounds the memory that a round's draws take at once.
_CELLS = 2**18
# A draw costs time for every arm, so among very many a win buys at least a lot for each this many of them.
_ARMS_PER_LOT = 512


class ThompsonRule(ScoringAllocation):
    name = "thompson"
    needs_range = True

    def scores(self, pulls: Floats, sums: Floats, spent: int, left: float) -> Floats:
        return self.rng.beta(1 + sums, 1 + pulls - sums)

    def share(self, lots: int, pulls: Floats, sums: Floats, spent: int, left: float) -> Floats:
        arms, draws = len(pulls), min(lots, MOST_DRAWS)
        at_once = max(1, _CELLS // arms)
        wins = np.zeros(arms)
        for done in range(0, draws, at_once):
            drawn = self.rng.beta(1 + sums, 1 + pulls - sums, (min(at_once, draws - done), arms))
            wins += np.bincount(drawn.argmax(axis=1), minlength=arms)
        # Rounding the running total keeps the sum exact.
        shares = np.diff(np.rint(wins.cumsum() / draws * lots), prepend=0.0)
        # One lucky draw must not buy a barely tried arm hundreds of pulls.
        capped: Floats = np.minimum(shares, np.maximum(self.most_lots(pulls), arms // _ARMS_PER_LOT))
        return capped


class Thompson(HoldAll):
    """Play each arm once, then the largest draw from Beta(1 + sum, 1 + n − sum).

    A round makes one draw per pull up to 256, and shares more pulls than that among those draws' winners,
    short of more than doubling an arm's count. Holds all arms, in one pass. Thompson, 1933.
    """

    rule = ThompsonRule
