"""Gauntlet's plan: what it remembers of the evicted arms, which phase it is in, and when a pass is due."""

import math
from enum import Enum, auto

import numpy as np

from stream_bandit.policies.base import Floats, Indices, Policy, Resizable, Slots, Stream
from stream_bandit.policies.gauntlet import constants as c
from stream_bandit.policies.gauntlet.trial import Challengers, Score
from stream_bandit.policies.settings import Settings
from stream_bandit.policies.stored import stored


class Phase(Enum):
    """Worked out afresh at each step. Arrivals may be tried in any phase."""

    SEARCHING = auto()  # a pass is under way
    FINISHING = auto()  # the search no longer pays, but the first pass is affordable
    PAUSED = auto()  # between passes, the best few arms are played
    COMMITTED = auto()  # the search no longer pays, and only the loss of the champion brings another pass


IN_PASS = (Phase.SEARCHING, Phase.FINISHING)
SEARCH_PAYS = (Phase.SEARCHING, Phase.PAUSED)


@stored()
class PassPlanner(Policy, Resizable):
    allowance: float  # of this pass
    credit: float = 0.0  # the allowance under which earlier passes tried every arm
    next_pass_at: float = 0.0  # in settled pulls, like `faded_at`
    faded_at: int = 0
    evicted_pulls: float = 0.0
    evicted_sum: float = 0.0
    evicted_loss: float = 0.0  # what their trials earned less than the champion of their day
    evicted_best: float | None = None  # a mean that one arm evicted in this pass surely has
    arrived: int = 0  # arrivals taken in since this pass began

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        super().__init__(settings, rng)
        self._first = float(first_allowance(settings))
        self._half_life = settings.half_life or math.inf
        self.allowance = self._first

    def _phase(self, slots: Slots, stream: Stream, rivals: Challengers) -> Phase:
        unfinished = not stream.pass_done or rivals.untried.size > 0
        if self._search_pays(slots, rivals):
            return Phase.SEARCHING if unfinished else Phase.PAUSED
        return (
            Phase.FINISHING
            if unfinished and self._first_pass_fits(slots, stream, rivals)
            else Phase.COMMITTED
        )

    def _search_pays(self, slots: Slots, rivals: Challengers) -> bool:
        """Trying more arms pays until it has cost about what a better champion could still earn."""
        if not self.settings.horizon:
            return True
        cost = self.evicted_loss + float(rivals.losses().sum())
        return cost <= c.SEARCH_COST * rivals.champion.variance * slots.remaining

    def _first_pass_fits(self, slots: Slots, stream: Stream, rivals: Challengers) -> bool:
        """Every arm gets one trial, whatever it costs, if half of the remaining pulls will do."""
        tried = stream.progress - rivals.untried.size / max(stream.arm_count, 1)
        return not self.credit and 2 * slots.settled * (1 - tried) <= slots.remaining * tried

    def _span(self, slots: Slots) -> float:
        """The pulls over which what is learned now will pay."""
        return min(
            slots.remaining if self.settings.horizon else c.ENDLESS_SPAN * slots.settled, self._half_life
        )

    def _contrast(self, champion: Score) -> float:
        """How far the evicted arms lay below the champion: the squared gap, in variances of one pull."""
        if not self.evicted_pulls:
            return 0.0
        return max(champion.mean - self.evicted_sum / self.evicted_pulls, 0) ** 2 / champion.variance

    def _bereft(self, rivals: Challengers) -> bool:
        """Whether an evicted arm is surely better than the champion, as after a retirement."""
        return (self.evicted_best or 0.0) > rivals.champion.at_most

    def _plan_pass(self, slots: Slots, stream: Stream, rivals: Challengers, shortfall: Floats) -> bool:
        """Whether a pass is due. If so, it is planned."""
        if self.evicted_best is None:  # every arm is held, so a pass would read nothing
            self.next_pass_at = slots.settled + min((c.ENDLESS_SPAN - 1) * slots.settled, self._half_life)
            return False
        champion, bereft = rivals.champion, self._bereft(rivals)
        due_at = max(self.next_pass_at, c.PAUSE * stream.arm_count * self._first)
        if slots.settled < due_at and not bereft:
            return False
        if slots.settled < due_at + min(due_at, self._half_life) and (
            stream.arrivals or shortfall[rivals.arrival].max(initial=0) > 0
        ):
            return False  # new arms go first, for a while
        arms = max(stream.arm_count + self.arrived + stream.arrivals, 1)
        reached = max(slots.settled / (c.PAUSE * arms), self._first)
        most = c.LAST_ALLOWANCE * min(slots.remaining, self._half_life) / arms
        rung = None if bereft else _next_allowance(reached, most, self._contrast(champion))
        if rung is None and not (bereft or self.settings.half_life):
            return False
        self.credit = min(self.allowance, reached) if rung and not self.settings.half_life else 0.0
        self.allowance = rung or max(min(reached, most), self._first)
        self.next_pass_at = c.PAUSE * arms * self.allowance
        if rung is None and self.settings.half_life:
            self.next_pass_at = slots.settled + max(self._half_life, arms * self.allowance)
        if bereft:
            self.evicted_loss = 0.0  # it was measured against a champion that is gone
        self.evicted_best, self.arrived = 0.0, 0
        slots.column("allowance")[slots.held] = self.allowance
        return True

    def _fade(self, slots: Slots) -> None:
        half_lives = (slots.settled - self.faded_at) / self._half_life
        if half_lives >= c.HALF_LIFE_STEP:
            factor = 0.5 ** min(half_lives, 8)
            slots.fade(factor)
            # A trial must end although its pulls fade, so its allowance fades with them.
            allowance = slots.column("allowance")
            np.maximum(allowance * factor, np.minimum(allowance, 1), out=allowance)
            self.evicted_pulls *= factor
            self.evicted_sum *= factor
            self.evicted_loss *= factor
        elif self.settings.half_life:
            return
        self.faded_at = slots.settled

    def dismiss(self, slots: Slots, leaving: Indices) -> None:
        rivals = Challengers(slots)
        self._evict(slots, rivals, np.isin(rivals.slots, leaving).nonzero()[0])

    def _evict(self, slots: Slots, rivals: Challengers, places: Indices) -> None:
        pulls = rivals.pulls[places]
        self.evicted_pulls += float(pulls.sum())
        self.evicted_sum += float(pulls @ rivals.means[places])
        self.evicted_loss += float(rivals.losses()[places].sum())
        self.evicted_best = max(self.evicted_best or 0.0, rivals.proven(places))
        slots.evict(rivals.slots[places].tolist())


def first_allowance(settings: Settings) -> int:
    return max(c.FIRST_ALLOWANCE, c.LEAST_ORDERS * settings.min_order)


def _next_allowance(last: float, most: float, contrast: float) -> float | None:
    """The rung above `last`, spaced to land on `most`. None if `most` is too near to be worth a pass.

    Rungs are further apart at a high `contrast`: there a pass costs much the same at any allowance.
    """
    shift = c.SHIFT + c.SHIFT_BY_CONTRAST * math.log1p(min(contrast, c.MOST_CONTRAST))
    height = math.log(last) + shift
    if most == math.inf:
        return math.exp(height * c.RISE - shift)
    climb = (math.log(max(most, 1)) + shift) / height
    rungs = round(math.log(climb, c.RISE))
    return math.exp(height * climb ** (1 / rungs) - shift) if rungs > 0 else None
