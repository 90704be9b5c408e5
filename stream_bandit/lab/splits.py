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
from stream_bandit.policies.traffic import RACE, Pacing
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
    rows: list[Shown]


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
            self._settle_splits()
            self.engine.set_time(self.now, self._pacing)
            self.next_round()
            self._time_passes()
            split = self.view.newest_split
            until = min(self.now + self._period(split), end) if split else end
            if split:
                self._serve(split, until)
            self.now = until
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
        site = self.visitors.site
        views = round(site.rate * until) - round(site.rate * self.now)
        offered = np.array(
            [place for place in np.flatnonzero(split.shares).tolist() if split.arms[place].slot >= 0]
        )
        if not (self._served and self._served[-1].split is split):
            self._served.append(_Served(split, self.now, until, []))
        self._served[-1] = served = self._served[-1]._replace(end=until)
        if views and len(offered):
            arms, shares = (
                np.array([int(split.arms[place].id) for place in offered.tolist()]),
                split.shares[offered],
            )
            shown, lost = self.visitors.show(
                arms, shares / shares.sum(), views, site.level.mean(self.now, until)
            )
            served.rows.append(shown._replace(places=offered[shown.places]))
            np.add.at(split.views, served.rows[-1].places, shown.views)
            self.curve.add(views, lost)

    def _settle_splits(self) -> None:
        waiting, low = self._served, self.visitors.payouts.low
        while waiting and waiting[0].split.replaced and waiting[0].end + self.visitors.site.delay <= self.now:
            split, start, end, rows = waiting.popleft()
            places, positions, views, sums, squares = _merged(rows)
            groups, counts = np.full_like(places, RACE), views.astype(float)
            self.engine.settle_split(
                split,
                SplitCounts(places, positions, groups, counts, sums + low * counts, squares, start, end),
            )

    def _time_passes(self) -> None:
        times = self._pass_times
        times += [[self.now] for _ in range(self.view.passes - len(times))]
        for began in times[-2 : None if self.view.pass_done else -1]:
            began[1:] = began[1:] or [self.now + self.visitors.site.delay]


def _merged(parts: list[Shown]) -> Shown:
    """One row for each place and position."""
    if len(parts) == 1:
        return parts[0]
    none = np.zeros(0, np.intp)
    places, positions, *counts = map(np.concatenate, zip([none] * 5, *parts, strict=True))
    keys, rows = np.unique([places, positions], axis=1, return_inverse=True)
    totals = [np.bincount(rows.ravel(), column).astype(float) for column in counts]
    return Shown(keys[0], keys[1], totals[0].astype(np.intp), totals[1], totals[2])
