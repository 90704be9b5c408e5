"""What an arm pays when all rates rise and fall together."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.catalogue.rewards import Bernoulli, Distribution, Gaussian, Outcomes
from stream_bandit_producers.simulator.options import SimulatorOptions


class LevelNow(NamedTuple):
    """It multiplies the chance of any reward above the bottom of the range, or a Gaussian arm's mean."""

    factor: float = 1.0
    reward_range: tuple[float, float] | None = (0.0, 1.0)

    @classmethod
    def at(
        cls, unix_s: float, options: SimulatorOptions, reward_range: tuple[float, float] | None
    ) -> "LevelNow":
        """By the time of day alone, so that several simulators agree."""
        return cls(1 + options.swing * math.sin(2 * math.pi * unix_s / options.day), reward_range)

    def of(self, pays: Distribution) -> Distribution:
        if self.factor == 1:
            return pays
        if isinstance(pays, Gaussian):
            return Gaussian(self.factor * pays.mean, pays.sigma)
        low = self.reward_range[0] if self.reward_range else 0.0
        if isinstance(pays, Bernoulli) and low == 0:
            return Bernoulli(min(self.factor * pays.mean, 1.0))
        above = [(reward, self.factor * chance) for reward, chance in _outcomes(pays) if reward != low]
        return Outcomes([*above, (low, max(1 - sum(chance for _, chance in above), 0.0))])

    def lost(self, best: float, mean: float) -> float:
        """By one pull of an arm with this mean, beside one of the best."""
        if self.factor == 1:
            return max(best - mean, 0.0)
        low, high = self.reward_range or (0.0, math.inf)
        best, mean = (min(self.factor * (each - low), high - low) for each in (best, mean))
        return best - mean if best > mean else 0.0


def chance_of_other_than(silent: float | None, pays: Distribution) -> float:
    if isinstance(pays, Gaussian):
        return 1.0
    return sum(chance for reward, chance in _outcomes(pays) if reward != silent)


def rewards_other_than(
    silent: float | None, pays: Distribution, count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Of `count` pulls, in a time that depends only on how many are returned."""
    if isinstance(pays, Gaussian):
        return pays.draws(rng, count)
    if isinstance(pays, Bernoulli) and silent == 0:
        return np.ones(rng.binomial(count, pays.mean))
    rewards, chances = np.array(_outcomes(pays)).T
    return np.repeat(rewards, rng.multinomial(count, chances) * (rewards != silent))


def _outcomes(pays: Distribution) -> list[tuple[float, float]]:
    if isinstance(pays, Outcomes):
        return list(zip(pays.rewards, pays.chances, strict=True))
    return [(1.0, pays.mean), (0.0, 1 - pays.mean)]
