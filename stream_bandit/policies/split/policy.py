"""Split: shares of live traffic, from rates that are compared within the same period."""

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.policies.base import NewPass, Read, Slots, Stream
from stream_bandit.policies.checks import refuse_one_slot, refuse_unused
from stream_bandit.policies.settings import Settings, flag
from stream_bandit.policies.split import constants as c
from stream_bandit.policies.split.estimates import chances_of_best, intervals
from stream_bandit.policies.split.search import ArmSearch
from stream_bandit.policies.split.shares import Circumstances, RankedArms
from stream_bandit.policies.stored import stored
from stream_bandit.policies.traffic import ORDER_OPTIONS, Estimates, Split


@stored()
class SplitPolicy(ArmSearch):
    """An arm's share falls with the evidence that it is worse than the best, and rises while it is neglected.

    The rule is a soft form of IMED (Honda and Takemura, 2015), over an empirical prior. M arms held,
    O(log T) passes unless evidence fades or arms retire. docs/live.md gives the whole rule.
    """

    fades = True
    uses = ("prior_weight",)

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
        return []

    def step(self, slots: Slots, stream: Stream) -> Read | NewPass | Split:  # type: ignore[override]
        if slots.champion < 0:
            return Read(slots.free)
        ranking = self._rank(slots) if self.prior_rate else None
        if ranking:
            self._crown(slots, ranking)
        if (reading := self._search(slots, stream, ranking)) is not None:
            return reading
        self.read_pass = self.read_arrivals = False
        views = self._plan_period(slots)
        if ranking is None:
            return Split(slots.held, np.ones(len(slots.held)), views)
        return Split(ranking.arms.slots, ranking.shares(self.period_views), views)

    def estimates(self, slots: Slots) -> Estimates | None:
        held = slots.held
        if not (self.total_reward and self.prior_rate and slots.pulls.any()):
            return None
        arms = self._beliefs(slots, held)
        compared = slots.column("compared")[held] / arms.dispersions
        shown = arms
        if (
            len(held) == 1 and not self.evicted[0]
        ):  # it has no rival, so its plain mean is all there is to know
            compared = slots.pulls[held] * self._mean_level / arms.dispersions
            shown = arms._replace(clicks=slots.sums[held] / arms.dispersions, exposures=compared)
        lows, highs = intervals(shown, compared, self.prior_rate, self.total_reward / self.dispersion)
        means, lows, highs = np.minimum(np.array([arms.rates, lows, highs]) * self._mean_level, 1)
        return Estimates(
            means,
            lows,
            highs,
            chances_of_best(arms.rates, arms.shapes - arms.rates * (arms.exposures - compared).clip(0)),
        )

    def _rank(self, slots: Slots) -> RankedArms:
        """Among equals the newest arm goes first, so an arrival need not wait for a whole catalogue."""
        arms = self._beliefs(slots, slots.held[::-1])
        arms = arms.take(np.argsort(-arms.rates.astype(np.float32), kind="stable"))
        depth = int(np.flatnonzero(self.position_views >= c.SLATE_SHARE * self.position_views[0])[-1]) + 1
        context = Circumstances(
            self.prior_rate, 1 / self.prior_spread, self.reward_size, self.levels[0], self.evicted[0], depth
        )
        return RankedArms(arms, slots.pulls[arms.slots], slots.pending[arms.slots], context)

    def _crown(self, slots: Slots, ranking: RankedArms) -> None:
        """The best arm that has been shown."""
        slots.crown(int(ranking.arms.slots[np.argmax(ranking.views > 0)]))

    def _plan_period(self, slots: Slots) -> float:
        """The views to ask for. Traffic and the pacing have their say, so the last period is the guide."""
        seen = slots.settled + float(slots.pending.sum())
        self.period_views = max(seen - self.views_seen, self.period_views / 2, c.LEAST_VIEWS)
        self.views_seen = seen
        return max(min(c.PERIOD_SHARE * seen, c.PERIOD_GROWTH * self.period_views), c.LEAST_VIEWS)
