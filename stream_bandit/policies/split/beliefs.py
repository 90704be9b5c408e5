"""What is believed of some arms' rates: a Gamma posterior for each."""

from typing import NamedTuple

import numpy as np

from stream_bandit.policies.base import Floats, Indices


class Beliefs(NamedTuple):
    """Rates are means at level 1. Sums and exposures are divided by `dispersions`, to count as clicks."""

    slots: Indices
    #: The variance of one view's reward, over its mean: about 1 for rare clicks.
    dispersions: Floats
    #: Of the live views alone. Exposure is views times their level.
    clicks: Floats
    exposures: Floats
    #: The posterior, which adds the past counts and the prior.
    shapes: Floats
    weights: Floats
    rates: Floats

    def take(self, places: Indices) -> "Beliefs":
        return Beliefs(*(values[places] for values in self))  # type: ignore[arg-type]


def cube_roots(rates: Floats, shapes: Floats) -> tuple[Floats, Floats]:
    """A Gamma variable's cube root is nearly normal (Wilson and Hilferty, 1931): its centre and variance."""
    roots = np.cbrt(rates)
    return roots, roots * roots / (9 * shapes)


def log_normal_cdf(z: Floats) -> Floats:
    """To within 0.0002 of the probability (Bowling and others, 2009)."""
    odds: Floats = z * (1.5976 + 0.070566 * z * z)
    return np.minimum(odds, 0) - np.log1p(np.exp(-np.minimum(np.abs(odds), 700)))
