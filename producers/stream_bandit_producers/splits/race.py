"""Drawing arms by their shares, with no state.

Each arm gets an exponential draw, which is divided by its share, and the smallest wins. An arm then wins as
often as its share says, whichever others are left out, and the runners-up make a slate. A unit's draws are
hashed, so it keeps its arm; when one share rises, the only units that move are those which that arm wins.
"""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

# Just over the logarithm of any 63-bit number, so that no draw is 0.
_LOG_RANGE = 63 * math.log(2) + 1e-13
_LEAST_SHARE = 1e-300


class Page(NamedTuple):
    """What one request asks for."""

    unit: str | None = None
    size: int = 1
    exclude: Collection[str] = frozenset()
    only: Collection[str] | None = None

    def allows(self, arm: str) -> bool:
        return arm not in self.exclude and (self.only is None or arm in self.only)


@lru_cache(8192)
def key_of(text: str) -> int:
    """64 bits that are the same on every machine and in every release, or units would change arms."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


class Race:
    """Arms are known by their index in `arms`, which come best first."""

    def __init__(self, arms: Sequence[str], shares: Sequence[float]) -> None:
        self._index = {arm: index for index, arm in enumerate(arms)}
        self.shares = [share if share >= _LEAST_SHARE else 0.0 for share in shares]
        self._shares = np.array(self.shares, float)
        self._has_share = self._shares > 0
        self._sharing, self._total = int(self._has_share.sum()), math.fsum(self.shares)
        self._slowness = np.array([1 / share if share else math.inf for share in self.shares])
        self._keys = np.array([key_of(arm) | 1 for arm in arms], np.uint64).view(np.int64)

    def allowed(self, page: Page) -> Mask | None:
        """None if the page leaves no arm out."""
        if page.only is None and not page.exclude:
            return None
        index = self._index
        mask = np.full(len(index), page.only is None)
        if page.only:
            mask[[index[arm] for arm in page.only if arm in index]] = True
        mask[[index[arm] for arm in page.exclude if arm in index]] = False
        return mask

    def lacks_a_share(self, allowed: Mask | None) -> bool:
        return allowed is not None and bool(np.count_nonzero(allowed & self._has_share) < self._sharing)

    def draw(self, seed: int, count: int, allowed: Mask | None, even: bool) -> list[int]:
        """Up to `count` arms. Those without a share fill what is left, unless the shares are made `even`."""
        # The product of two random odd numbers, modulo 2**64, is the one hash that is cheap for 1,000 arms.
        scores = np.log(np.abs(self._keys * (seed >> 1 | 1)))
        scores -= _LOG_RANGE
        if not even:
            scores *= self._slowness
        if allowed is not None:
            scores[~allowed] = -math.inf
        drawn: list[int] = []
        while len(drawn) < count and self.shares and scores[winner := int(scores.argmax())] > -math.inf:
            drawn.append(winner)
            scores[winner] = -math.inf
        return drawn if len(drawn) == count else drawn + self._best(count - len(drawn), allowed, drawn)

    def chances(self, drawn: list[int], allowed: Mask | None, holdout: float) -> list[float]:
        """Of each arm given those before it, where a `holdout` fraction of the draws is even."""
        if len(drawn) == 1 and allowed is None and not holdout and self._total:
            return [self.shares[drawn[0]] / self._total]
        others = self._shares.copy() if allowed is None else self._shares * allowed
        others[drawn] = 0
        # Summed from the back: shares differ by so many orders of magnitude that subtraction would leave 0.
        left = [*accumulate((self.shares[arm] for arm in reversed(drawn)), initial=float(others.sum()))][::-1]
        arms_left = len(self.shares) if allowed is None else int(np.count_nonzero(allowed))
        chances = []
        for position, arm in enumerate(drawn):
            if left[position]:
                by_share = self.shares[arm] / left[position]
            else:
                by_share = float(self._best(1, allowed, drawn[:position]) == [arm])
            evenly = holdout / (arms_left - position)
            chances.append(evenly + (1 - holdout) * by_share)
            holdout = evenly / chances[-1] if holdout else 0.0  # given the slate so far
        return chances

    def _best(self, count: int, allowed: Mask | None, taken: list[int]) -> list[int]:
        arms = range(len(self.shares)) if allowed is None else np.flatnonzero(allowed).tolist()
        return list(islice((arm for arm in arms if arm not in taken), count))
