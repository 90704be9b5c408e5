"""Telling a flaky call from a bad candidate, and both from a function that does not work at all."""

import reprlib
import traceback
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from stream_bandit.calls.pool import Raised

RETRIES = 2
#: After this many failures in a row, the function itself is in doubt.
SUSPICIOUS = 20
# Scores must sum without overflow.
_LARGEST = 1e100
_PROBES = 3
_MOST_EXTRA_RETRIES = 10

Argument = TypeVar("Argument")


def read_score(returned: Any) -> float | BaseException:
    """What a call returned as a score, or else the cause of its failure."""
    if isinstance(returned, Raised):
        return returned.error
    try:
        if not isinstance(returned, str | bytes) and abs(score := float(returned)) <= _LARGEST:
            return score
    except (TypeError, ValueError, OverflowError):
        pass
    return ValueError(f"the function returned {reprlib.repr(returned)}, not a number within ±1e100")


def cause_of(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()[:500]


@dataclass(slots=True)
class _CallCounts:
    scores: int = 0
    failures_in_a_row: int = 0
    all_scores_then: int = 0  # of all arms, when those failures began


class FailureWatch(Generic[Argument]):
    """Many failures in a row may be bad candidates or an outage. A *probe*, of one that has scored, tells."""

    def __init__(self, retries: int, remembered: int) -> None:
        """It keeps counts for the `remembered` arms that were called last."""
        self._retries, self._remembered = retries, remembered
        self._by_arm: OrderedDict[str, _CallCounts] = OrderedDict()
        self._scored: dict[str, Argument] = {}  # the last few
        self._in_a_row = self._all_scores = 0
        self.works = False

    @property
    def in_doubt(self) -> bool:
        """If so, let the calls that are out end, and then call `next_probe`, unless it is `broken`."""
        return self._in_a_row >= SUSPICIOUS

    @property
    def broken(self) -> bool:
        return self.in_doubt and not self._scored

    @property
    def verdict(self) -> str:
        return (
            "even candidates that have scored now fail" if self.works else "the first calls have all failed"
        )

    def next_probe(self) -> tuple[str, Argument]:
        return self._scored.popitem()

    def note_score(self, arm: str, argument: Argument) -> None:
        counts = self._counts(arm)
        counts.scores += 1
        self._all_scores += 1
        counts.failures_in_a_row = self._in_a_row = 0
        self.works, self._scored[arm] = True, argument
        if len(self._scored) > _PROBES:
            del self._scored[next(iter(self._scored))]

    def note_failure(self, arm: str) -> bool:
        """Whether to drop the arm. One that is called often must not be lost to a run of bad luck."""
        counts = self._counts(arm)
        if not counts.failures_in_a_row:
            counts.all_scores_then = self._all_scores
        counts.failures_in_a_row += 1
        # The retries of candidates that never scored come in a bunch, and say nothing new.
        self._in_a_row += counts.failures_in_a_row == 1 or counts.scores > 0 or not self.works
        extra = min(2 * counts.scores.bit_length(), _MOST_EXTRA_RETRIES) if self._retries else 0
        # Nor to an outage: another arm must have scored since it began to fail.
        excused = self.in_doubt or (extra > 0 and counts.all_scores_then == self._all_scores)
        if dropped := counts.failures_in_a_row > self._retries + extra and not excused:
            self._scored.pop(arm, None)
        return dropped

    def _counts(self, arm: str) -> _CallCounts:
        counts = self._by_arm[arm] = self._by_arm.pop(arm, _CallCounts())
        if len(self._by_arm) > self._remembered:
            self._by_arm.popitem(last=False)
        return counts
