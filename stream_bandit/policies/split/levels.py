"""The level of a period: how well all arms did in it, at one position and in one group of views."""

from typing import NamedTuple

import numpy as np

from stream_bandit.policies.base import Floats, Indices
from stream_bandit.policies.split import constants as c
from stream_bandit.policies.split.beliefs import Beliefs


class Rows(NamedTuple):
    """A period's counts, by arm and *stratum*: a position and a group, whose views share one level."""

    strata: Indices
    #: The arm's chance of a view in this stratum.
    chances: Floats
    views: Floats
    sums: Floats


class LevelFit(NamedTuple):
    levels: Floats  # by stratum
    #: By row, the arm's own information on the level, and that of all the other arms.
    own: Floats
    others: Floats


def fit_levels(rows: Rows, arms: Beliefs, last_levels: Floats, reward_size: float) -> LevelFit:
    """The levels under which the rewards are likeliest, given what was believed of each row's arm.

    An arm counts as far as its rate is known, so a new arm cannot pass its own luck off as the level's.
    A period with few clicks leans on `last_levels`, or a site with one view a period would learn nothing.
    """

    def by_stratum(values: Floats) -> Floats:
        return np.bincount(rows.strata, values, len(last_levels)).astype(float)

    expected = rows.views * arms.rates
    clicks, due = by_stratum(rows.sums) / reward_size, by_stratum(expected) / reward_size
    memory = c.LEVEL_MEMORY * np.exp(-(clicks + due * last_levels) / (2 * c.LEVEL_MEMORY)) + 1e-12
    leaning = memory / last_levels
    levels = (clicks + memory) / (due + leaning)
    for _ in range(2):
        trust = 1 / (arms.dispersions + rows.views * levels[rows.strata] / arms.weights)
        information = by_stratum(trust * expected) + leaning
        levels = (by_stratum(trust * rows.sums) + memory) / information
    # The remembered level was measured by the same arms, so each one's part of it is no news to that arm.
    remembered = leaning[rows.strata] * rows.chances
    others = np.maximum(information[rows.strata] - trust * expected - remembered, 0)
    return LevelFit(np.maximum(levels, c.LEAST_LEVEL), expected / arms.dispersions + remembered, others)
