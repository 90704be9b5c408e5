"""Split: shares of live traffic, from rates that are compared within the same period."""

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.policies.base import NewPass, Read, Slots, Stream
from stream_bandit.policies.checks import refuse_one_slot, refuse_unused
from stream_bandit.policies.settings import Settings, flag
from stream_bandit.policies.split import constants as c
from stream_bandit.policies.split.estimates import Showing, chances_of_best, intervals, plain_intervals
from stream_bandit.policies.split.lift import LiftTally
from stream_bandit.policies.split.shares import Circumstances, RankedArms
from stream_bandit.policies.split.stopping import StoppingRule
from stream_bandit.policies.stored import stored
from stream_bandit.policies.traffic import ORDER_OPTIONS, Estimates, Split, Verdict


@stored()
class SplitPolicy(StoppingRule, LiftTally):
    """An arm's share falls with the evidence that it is worse than the best, and rises while it is neglected.

    The rule is a soft form of IMED (Honda and Takemura, 2015), over an empirical prior. M arms held,
    O(log T) passes unless evidence fades or arms retire. docs/live.md gives the whole rule.
    """

    fades = True
    uses = ("prior_weight", "stop_at", "holdout")

    views_seen: float = 0.0  # settled or pending, at the last split
    period_views: float = c.LEAST_VIEWS

    @classmethod
    def check(cls, settings: Settings, arm_count: int | None) -> list[str]:
        refuse_one_slot(settings)
        refuse_unused(settings, cls.uses)
        for field in ("horizon", *ORDER_OPTIONS):
            if getattr(settings, field) != getattr(Settings, field):
                raise InputError(
                    f"{settings.algorithm} shares out whatever traffic comes, so it has no use for "
                    f"{flag(field)}: drop it"
                )
        if settings.sigma is not None:
            raise InputError(
                f"{settings.algorithm} needs bounded rewards: drop --sigma and give --reward-range"
            )
        if settings.stop_at and (settings.half_life or settings.half_life_seconds):
            raise InputError(
                "--stop-at needs rates that stay as they are, and --half-life says they do not: drop one"
            )
        return []

    def step(self, slots: Slots, stream: Stream) -> Read | NewPass | Split:  # type: ignore[override]
        if slots.champion < 0:
            return Read(slots.free)
        ranking = self._rank(slots) if self.prior_rate else None
        if ranking:
            self._crown(slots, ranking)
        if not self._can_stop(slots) and (reading := self._search(slots, stream, ranking)) is not None:
            return reading
        self.read_pass = self.read_arrivals = False
        split = self._split(slots, ranking)
        # As reserves, disabled arms can be shown again at once, also while no consumer runs.
        if len(split.slots) < len(slots.held):
            disabled = np.setdiff1d(slots.held, split.slots)
            return split._replace(
                slots=np.append(split.slots, disabled), shares=np.pad(split.shares, (0, len(disabled)))
            )
        return split

    def _split(self, slots: Slots, ranking: RankedArms | None) -> Split:
        views = self._plan_period(slots)
        if ranking is None:
            return Split(slots.enabled, np.ones(len(slots.enabled)), views)
        if not self.settings.stop_at:
            self.staked_stop_at = 0.0  # bets that are taken up again must start afresh
            return Split(ranking.arms.slots, ranking.shares(self.period_views), views)
        self._conclude(slots)
        order = np.argsort(ranking.arms.slots != slots.champion, kind="stable")
        shares = self._deciding_shares(slots, ranking)
        return Split(ranking.arms.slots[order], shares[order], views, learns=not self.concluded)

    def estimates(self, slots: Slots) -> Estimates | None:
        held = slots.held
        if not (self.total_reward and self.prior_rate and slots.pulls.any()):
            return None
        arms = self._beliefs(slots, held)
        compared = slots.column("compared")[held] / arms.dispersions
        # Half a reward is assumed, so that there are figures also when all arms that earned any have left.
        sums = slots.sums[held] + (not slots.sums.any()) * c.REPORT_PRIOR * self.reward_size / len(held)
        showing = Showing(sums, slots.column("shown")[held], compared, self._mean_level)
        figures = np.array(intervals(arms, showing, self.prior_rate))
        enabled = np.isin(held, slots.enabled)
        # The level has gone on without a disabled arm, so only its own views speak for it.
        figures[:, ~enabled] = plain_intervals(sums, slots.pulls[held], arms.dispersions)[:, ~enabled]
        p_best = np.full(len(held), np.nan)
        p_best[enabled] = chances_of_best(arms.take(np.flatnonzero(enabled)), compared[enabled])
        means, lows, highs = np.minimum(figures, 1)
        return Estimates(means, lows, highs, p_best)

    def verdict(self, slots: Slots, stream: Stream) -> Verdict:
        return Verdict(
            self._can_stop(slots) if self.settings.stop_at else None,
            self._lift(slots, all_read=stream.pass_done),
            self.filtered_views / self.total_views if self.total_views else 0.0,
        )

    def _rank(self, slots: Slots) -> RankedArms:
        """Among equals the newest arm goes first, so an arrival need not wait for a whole catalogue."""
        arms = self._beliefs(slots, slots.enabled[::-1])
        arms = arms.take(np.argsort(-arms.rates.astype(np.float32), kind="stable"))
        depth = int(np.flatnonzero(self.position_views >= c.SLATE_SHARE * self.position_views[0])[-1]) + 1
        context = Circumstances(
            self.prior_rate, 1 / self.prior_spread, self.reward_size, self.levels[0], self.evicted[0], depth
        )
        return RankedArms(arms, slots.pulls[arms.slots], slots.pending[arms.slots], context)

    def _crown(self, slots: Slots, ranking: RankedArms) -> None:
        """The best arm that has been shown."""
        if self.settings.stop_at:
            self._propose(slots, ranking)
        else:
            slots.crown(int(ranking.arms.slots[np.argmax(ranking.views > 0)]))

    def _plan_period(self, slots: Slots) -> float:
        """The views to ask for. Traffic and the pacing have their say, so the last period is the guide."""
        seen = slots.settled + float(slots.pending.sum())
        self.period_views = max(seen - self.views_seen, self.period_views / 2, c.LEAST_VIEWS)
        self.views_seen = seen
        return max(min(c.PERIOD_SHARE * seen, c.PERIOD_GROWTH * self.period_views), c.LEAST_VIEWS)
