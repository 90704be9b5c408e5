"""The figures that are reported. They ask more of the evidence than the shares do."""

import numpy as np

from stream_bandit.policies.base import Floats
from stream_bandit.policies.split import constants as c
from stream_bandit.policies.split.beliefs import Beliefs, cube_roots, log_normal_cdf

_GRID = np.linspace(0, 1, 40)


def intervals(
    arms: Beliefs, compared: Floats, prior_rate: float, total_clicks: float
) -> tuple[Floats, Floats]:
    """Of each rate, from the arm's own views and as far as other arms were shown beside it.

    `compared` is that part of `arms.exposures`. `total_clicks` says how well the levels' scale is known.
    """
    rates = (arms.clicks + c.REPORT_PRIOR) / (arms.exposures + c.REPORT_PRIOR / prior_rate)
    shapes = 1 / (1 / (rates * compared + c.REPORT_PRIOR) + 1 / (total_clicks + 1))
    roots, variances = cube_roots(rates, shapes)
    radii = c.REPORT_Z * np.sqrt(variances)
    lows = np.maximum(roots * (1 - 1 / (9 * shapes)) - radii, 0) ** 3
    return np.minimum(lows, arms.rates), np.maximum((roots + radii) ** 3, arms.rates)


def chances_of_best(rates: Floats, shapes: Floats) -> Floats:
    """For independent Gamma posteriors, by summing over where the highest rate may lie."""
    roots, variances = cube_roots(rates, shapes)
    spreads = np.sqrt(variances)
    surest = int(np.argmax(roots - 4 * spreads))
    low, high = roots[surest] - 4 * spreads[surest], (roots + 4 * spreads).max()
    grid = np.sort(np.concatenate([low + 8 * spreads[surest] * _GRID, low + (high - low) * _GRID]))
    near = np.flatnonzero(roots + 4 * spreads >= low)
    below = log_normal_cdf((grid - roots[near, None]) / spreads[near, None])
    rises = np.diff(below)
    mass = np.diff(np.exp(below.sum(axis=0))) / np.maximum(rises.sum(axis=0), 1e-300)
    chances = np.zeros_like(rates)
    chances[near] = rises @ mass
    return chances / float(chances.sum())
