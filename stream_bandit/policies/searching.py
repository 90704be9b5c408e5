"""The interface of a policy that is judged by its last champion alone, and measures the noise itself."""

from abc import abstractmethod
from typing import NamedTuple

from stream_bandit.policies.base import Floats, Slots
from stream_bandit.policies.sampling import SamplingPolicy


class Ranking(NamedTuple):
    """Of the held arms: their means with 95% intervals, and a merit that is highest for the best."""

    means: Floats
    lows: Floats
    highs: Floats
    merits: Floats


class SearchPolicy(SamplingPolicy):
    @abstractmethod
    def ranking(self, slots: Slots) -> Ranking: ...

    @abstractmethod
    def is_sure(self, slots: Slots) -> bool:
        """Whether the champion meets `--stop-at`. It must change nothing."""
