"""What only the simulator knows: the true mean of every arm alive."""

import math
from collections import OrderedDict

from pydantic_core import from_json

from stream_bandit.catalogue.rewards import NoDistribution, distribution


class Truth:
    """Holds an id and a mean for each arm alive, and the last `max_retirements` retired ids.

    One thread writes; another may read at any time.
    """

    def __init__(self, max_retirements: int) -> None:
        self._max_retirements = max_retirements
        self._best_arm: str | None = None
        self._best_fell = False
        self.alive: dict[str, float] = {}
        self.retired: OrderedDict[str, None] = OrderedDict()
        self.best = -math.inf

    def note(self, arm: str, payload: bytes | None) -> None:
        """Take in a checked record of the arms topic. `best` is right again after `settle`."""
        mean = _mean(payload)
        if mean > self.best:
            self._best_arm, self.best, self._best_fell = arm, mean, False
        elif arm == self._best_arm and mean < self.best:
            self._best_fell = True
        if payload is None:
            self.retired[arm] = None
            self.alive.pop(arm, None)
            if len(self.retired) > self._max_retirements:
                self.retired.popitem(last=False)
        else:
            self.retired.pop(arm, None)
            self.alive[arm] = mean

    def settle(self) -> None:
        """Search for the best arm, which is too slow to do for each record."""
        if self._best_fell:
            self._best_arm = max(self.alive, key=self.alive.__getitem__, default=None)
            self.best = -math.inf if self._best_arm is None else self.alive[self._best_arm]
            self._best_fell = False


def _mean(payload: bytes | None) -> float:
    try:
        return -math.inf if payload is None else distribution(from_json(payload)).mean
    except NoDistribution:
        return -math.inf
