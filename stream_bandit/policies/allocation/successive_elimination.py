"""Successive elimination."""

import math

import numpy as np

from stream_bandit.policies.allocation.base import Allocation
from stream_bandit.policies.allocation.hold_all import HoldAll
from stream_bandit.policies.base import Indices, Pull, Slots
from stream_bandit.policies.batching import next_order
from stream_bandit.policies.champion import held_means


class EliminationRule(Allocation):
    name = "elimination"
    needs_horizon = True
    columns = ("dropped",)

    def next_round(self, slots: Slots, spent: int, left: float) -> Pull:
        self._drop_beaten(slots, spent + left)
        alive = _survivors(slots)
        pulls = slots.pulls[alive]
        fewest = pulls.min()
        step = min(float(next_order(fewest, self.settings.batch_growth)), math.ceil(left / len(alive)))
        return Pull(alive, np.maximum(fewest + step - pulls, 0), left)

    def restart(self, slots: Slots) -> None:
        slots.forget()
        slots.column("dropped")[:] = 0

    def leader(self, slots: Slots) -> int:
        """The survivor with the best mean. All are played alike, so the most played is merely the first."""
        means = np.where(slots.column("dropped")[slots.held], -math.inf, held_means(slots))
        return int(slots.held[means.argmax()]) if means.max() > -math.inf else slots.champion

    def _drop_beaten(self, slots: Slots, horizon: float) -> None:
        alive = _survivors(slots)
        tried = alive[slots.pulls[alive] > 0]
        if len(tried) > 1:
            pulls = slots.pulls[tried]
            means, radius = slots.sums[tried] / pulls, self.spread * np.sqrt(2 * math.log(horizon) / pulls)
            slots.column("dropped")[tried[means + radius < (means - radius).max()]] = 1


def _survivors(slots: Slots) -> Indices:
    dropped, held = slots.column("dropped"), slots.held
    if dropped[held].all():  # the arms that beat these were retired
        dropped[:] = 0
    alive: Indices = held[dropped[held] == 0]
    return alive


class SuccessiveElimination(HoldAll):
    """Round robin; drop an arm whose mean + √(2 ln T / n) is below another's mean − √(2 ln T / n).

    Holds all arms, in one pass. Without a horizon it restarts on doubling ones.
    Even-Dar, Mannor and Mansour, 2006.
    """

    rule = EliminationRule
