"""Gauntlet's trials: when a challenger has lost, and when it has won."""

import math
from typing import NamedTuple

import numpy as np

from stream_bandit.policies.base import Floats, Indices, Slots
from stream_bandit.policies.gauntlet import constants as c
from stream_bandit.policies.kl import bernoulli_kl

_TINY = 1e-9


class Score(NamedTuple):
    """Settled pulls and their summed reward."""

    pulls: float
    total: float

    @classmethod
    def of_champion(cls, slots: Slots) -> "Score":
        return cls(float(slots.pulls[slots.champion]), float(slots.sums[slots.champion]))

    @property
    def mean(self) -> float:
        return self.total / max(self.pulls, _TINY)

    @property
    def smoothed(self) -> float:
        """Strictly between 0 and 1, so that a run with no click yet still has a scale."""
        return min((self.total + 0.5) / (self.pulls + 1), 1 - 1e-12)

    @property
    def variance(self) -> float:
        """The most that a reward in [0, 1] with this mean can have."""
        p = self.smoothed
        return p * (1 - p)

    @property
    def at_least(self) -> float:
        return float(_surely_has(np.array(self.mean), np.array(self.pulls)))

    @property
    def at_most(self) -> float:
        """A mean that the arm surely does not exceed."""
        slack = 2 * c.SURE / (self.pulls + _TINY)
        return self.mean + min(math.sqrt(slack / 4), math.sqrt(slack * max(self.mean, 0)) + slack)


class Challengers:
    """The challengers at one step. Arrays have an entry for each."""

    def __init__(self, slots: Slots) -> None:
        held = slots.held
        self.champion = Score.of_champion(slots)
        self.slots: Indices = held[held != slots.champion]
        self.pulls = slots.pulls[self.slots]
        self.means = slots.sums[self.slots] / np.maximum(self.pulls, _TINY)
        self.idle = slots.pending[self.slots] == 0
        self.allowance = slots.column("allowance")[self.slots]
        self.arrival = slots.column("arrival")[self.slots] > 0
        #: The places of the arms that a pass has read and that have had no order yet.
        self.untried = ((self.pulls == 0) & self.idle & ~self.arrival).nonzero()[0]

    def winner(self, least_allowance: float) -> int | None:
        """The slot that takes over, if any: it is ahead, and either well measured or clearly ahead."""
        champion, p = self.champion, self.champion.mean
        ahead = (self.means > p).nonzero()[0]
        if not ahead.size:
            return None
        n, m = self.pulls[ahead], self.means[ahead]
        allowance = np.maximum(self.allowance[ahead], least_allowance)
        measured = n >= np.minimum(c.ENOUGH * allowance, champion.pulls)
        needed = c.CLEARLY * np.log(allowance)
        # Chi-squared bounds the likelihood ratio from above, and settles most steps at less cost.
        if not (measured | (n * (m - p) ** 2 >= needed * (p * (1 - p)))).any():
            return None
        pooled = (n * m + champion.total) / (n + champion.pulls)
        ratio = n * bernoulli_kl(m, pooled) + champion.pulls * bernoulli_kl(p, pooled)
        wins = measured | (ratio >= needed)
        return int(self.slots[ahead[np.where(wins, ratio, -1).argmax()]]) if wins.any() else None

    def shortfall(self, allowance: Floats, proof: float, credit: float = 0.0) -> Floats:
        """About the fewest further pulls that could end each trial. At 0 or less it is over.

        `proof` scales the evidence asked. `credit` is the allowance under which earlier passes tried
        all but the arrivals.
        """
        champion, p = self.champion, self.champion.smoothed
        target = p + np.minimum(np.sqrt(c.MARGIN**2 * champion.variance / allowance), (1 - p) / 2)
        evidence = self.pulls * bernoulli_kl(np.minimum(self.means, target), target)
        n = np.maximum(self.pulls, 1)
        needed = _boundary(allowance / n)
        if credit:
            needed -= c.CREDITED * _boundary(credit / n) * ~self.arrival
        missing: Floats = (proof * needed - evidence) / (1 / n - np.log1p(-target))
        # An untried arm must be pulled, and one above the target stays until it wins or falls back.
        undecided = (self.pulls == 0) | (self.means > np.maximum(target, champion.mean))
        np.maximum(missing, _TINY, out=missing, where=undecided)
        return missing

    def losses(self) -> Floats:
        """What each trial earned less than the champion would have. A former champion's reign is no trial."""
        lost: Floats = np.minimum(self.pulls, self.allowance) * (self.champion.mean - self.means)
        return lost

    def proven(self, places: Indices) -> float:
        """A mean that one of these arms surely has. It may be below 0."""
        return float(_surely_has(self.means[places], self.pulls[places]).max())


def _surely_has(means: Floats, pulls: Floats) -> Floats:
    least: Floats = means - np.sqrt(2 * c.SURE * np.clip(means, 0, 0.25) / (pulls + _TINY))
    return least


def _boundary(ratio: Floats) -> Floats:
    """The evidence needed of an arm that has had 1/ratio of its allowance. It is 0 at the allowance."""
    x = np.log(np.maximum(ratio, 1))
    needed: Floats = x - np.log1p(x)
    return needed
