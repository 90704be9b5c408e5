"""Splits on a simulated site. Views are drawn as counts for each period, so the traffic costs no time."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_bandit.engine.engine import Engine
from stream_bandit.engine.open_splits import SplitCounts
from stream_bandit.engine.progress import OpenSplit
from stream_bandit.lab.driver import ScoringDriver
from stream_bandit.lab.site import Payouts, Site
from stream_bandit.lab.timing import Timing
from stream_bandit.policies.base import Floats, Indices
from stream_bandit.policies.traffic import HOLDOUT, RACE, Pacing
from stream_bandit.wire.stamps import ArmRecord, Stamp

_ROUNDING = 1 + 1e-9


class Shown(NamedTuple):
    """A row for each arm and position that had views. Rewards are above the bottom of the range."""

    places: Indices  # among the arms that were offered
    positions: Indices
    views: Indices
    sums: Floats
    squares: Floats


class Visitors:
    """They see one arm each, drawn by the shares."""

    def __init__(self, site: Site, payouts: Payouts, rng: np.random.Generator) -> None:
        self.site, self.payouts, self.rng = site, payouts, rng
        #: The highest rate of any arm that could be shown.
        self.best = float(payouts.rates.max())

    def show(self, arms: Indices, shares: Floats, views: int, level: float) -> tuple[Shown, float]:
        """Also returns the reward that these views lose, at the mean."""
        counts = self.rng.multinomial(views, shares)
        places = np.flatnonzero(counts)
        arms, counts = arms[places], counts[places]
        paid = self.payouts.draw(self.rng, arms, counts, np.full(len(arms), level))
        lost = level * float(counts @ (self.best - self.payouts.rates[arms]))
        return Shown(places, np.zeros_like(places), counts, *paid), lost


class _Served(NamedTuple):
    split: OpenSplit
    start: float
    end: float
    rows: list[tuple[int, Shown]]  # with their group


class SplitDriver(ScoringDriver):
    """Plays the gateway and its visitors too. The stream starts with the first `arms` of them, or all."""

    #: A period may last this share of the time so far, where the consumer would make many short ones.
    stretch = 0.01

    def __init__(
        self, engine: Engine, visitors: Visitors, marks: Sequence[int] = (), arms: int | None = None
    ) -> None:
        super().__init__(engine, visitors.payouts.rates, lambda arm, count: 0.0, marks)
        self.visitors, self.now = visitors, 0.0
        self._records = self._first_records = len(self.gaps) if arms is None else arms
        self._published: list[ArmRecord] = []
        self._pacing = Pacing(visitors.site.delay)
        self._served: deque[_Served] = deque()
        self._pass_times: list[list[float]] = []  # when each began, and when it ended

    def publish(self, arm: int, payload: bytes | None = b"{}") -> None:
        """Add an arm to the stream, or with no payload retire it."""
        self._published.append(ArmRecord(str(arm), payload, Stamp(0, self._records)))
        self._records += 1
        if self.view.passes:
            self.engine.follow(0, self._published[-1:], self._records)

    def run_until(self, end: float) -> None:
        while self.now < end:
            self.serve_period(end)

    def serve_period(self, end: float) -> None:
        """Let the engine step, serve its split until the next is due or `end`, and settle what can be."""
        self.engine.set_time(self.now, self._pacing)
        self.next_round()
        self._time_passes()
        if split := self.view.newest_split:
            end = end if self.finished else min(self.now + self._period(split), end)
            self._serve(split, end)
        self.now = end
        self._settle_splits()

    def timing(self) -> Timing:
        lengths = [times[1] - times[0] for times in self._pass_times if times[1:] and times[1] <= self.now]
        return Timing(self.now, 1.0, lengths, self.curve)

    def _block(self, start: int, end: int) -> Sequence[ArmRecord]:
        numbered, first = super()._block(start, end), self._first_records
        if end <= first or not self._published:
            return numbered
        return [*numbered[: max(first - start, 0)], *self._published[max(start - first, 0) : end - first]]

    def _period(self, split: OpenSplit) -> float:
        """Until the engine will want another split."""
        pacing, splits, rate = self._pacing, self.engine.splits, self.visitors.site.rate
        filled = max(math.ceil(split.wanted_views - split.views.sum()) / rate, pacing.shortest - splits.age)
        due = splits.due_in() if splits.outdated else pacing.longest - splits.age
        return max(min(filled, due), 1 / rate, self.stretch * self.now) * _ROUNDING

    def _serve(self, split: OpenSplit, until: float) -> None:
        site, holdout = self.visitors.site, self.engine.settings.holdout * split.fraction
        if not (self._served and self._served[-1].split is split):
            self._served.append(_Served(split, self.now, until, []))
        self._served[-1] = served = self._served[-1]._replace(end=until)
        views, level = (
            round(site.rate * until) - round(site.rate * self.now),
            site.level.mean(self.now, until),
        )
        held_out = int(self.visitors.rng.binomial(views, holdout)) if holdout else 0
        for group, count, shares in (
            (RACE, views - held_out, split.shares),
            (HOLDOUT, held_out, np.ones(len(split.arms))),
        ):
            if count and (shown := self._show(split, shares, count, level)) and split.fraction:
                served.rows.append((group, shown))
                np.add.at(split.views, shown.places, shown.views)

    def _show(self, split: OpenSplit, shares: Floats, views: int, level: float) -> Shown | None:
        offered = np.array(
            [place for place in np.flatnonzero(shares).tolist() if split.arms[place].slot >= 0]
        )
        if not len(offered):
            return None
        arms = np.array([int(split.arms[place].id) for place in offered.tolist()])
        shown, lost = self.visitors.show(arms, shares[offered] / shares[offered].sum(), views, level)
        self.curve.add(views, lost)
        return shown._replace(places=offered[shown.places])

    def _settle_splits(self) -> None:
        waiting, site = self._served, self.visitors.site
        while waiting and waiting[0].split.replaced and waiting[0].end + site.delay <= self.now:
            split, start, end, rows = waiting.popleft()
            (places, positions, groups), (views, sums, squares) = _merged(rows)
            totals = sums + self.visitors.payouts.low * views
            self.engine.settle_split(
                split, SplitCounts(places, positions, groups, views, totals, squares, start, end)
            )

    def _time_passes(self) -> None:
        times = self._pass_times
        times += [[self.now] for _ in range(self.view.passes - len(times))]
        for began in times[-2 : None if self.view.pass_done else -1]:
            began[1:] = began[1:] or [self.now + self.visitors.site.delay]


def _merged(parts: list[tuple[int, Shown]]) -> tuple[Indices, Floats]:
    """Each place, position and group once, with its views, sums and squares."""
    keys = np.hstack(
        [np.zeros((3, 0), np.intp), *([*rows[:2], np.full_like(rows.places, group)] for group, rows in parts)]
    )
    counts = np.hstack([np.zeros((3, 0)), *(rows[2:] for _, rows in parts)])
    if len({group for group, _ in parts}) == len(parts):
        return keys, counts
    keys, rows = np.unique(keys, axis=1, return_inverse=True)
    return keys, np.array([np.bincount(rows.ravel(), column) for column in counts])
