"""The interface of a policy that is judged by its last champion alone, and measures the noise itself."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from stream_bandit.policies.base import Floats, Indices, Policy, Slots

_WHOLE = 2**64
# The golden ratio's multiples spread more evenly than any others. Another irrational step parts partitions.
_OFFSET_STEP, _PARTITION_STEP = 0x9E3779B97F4A7C15, 0x6A09E667F3BCC909


class Sample(NamedTuple):
    """The records whose mark, from 0 to 1, is from `low` to under `high`. They lie all over the stream."""

    salt: int
    low: float
    high: float

    def has(self, partition: int, offset: int) -> bool:
        mark = (self.salt + partition * _PARTITION_STEP + offset * _OFFSET_STEP) % _WHOLE
        return self.low <= (mark >> 11) / 2**53 < self.high

    def offsets(self, start: int, stop: int) -> Indices:
        """All that it has in this stretch of partition 0."""
        marks = np.arange(start, stop, dtype=np.uint64) * np.uint64(_OFFSET_STEP) + np.uint64(self.salt)
        shares = (marks >> np.uint64(11)) / 2**53
        return start + np.flatnonzero((self.low <= shares) & (shares < self.high))


class Ranking(NamedTuple):
    """Of the held arms: their means with 95% intervals, and a merit that is highest for the best."""

    means: Floats
    lows: Floats
    highs: Floats
    merits: Floats


class SearchPolicy(Policy):
    @abstractmethod
    def sample(self, arrivals: bool) -> Sample:
        """The records that a `Read` may take."""

    @abstractmethod
    def ranking(self, slots: Slots) -> Ranking: ...

    @abstractmethod
    def is_sure(self, slots: Slots) -> bool:
        """Whether the champion meets `--stop-at`. It must change nothing."""
