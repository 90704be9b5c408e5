"""The engine as the service, the lab and the metrics see it. Nothing here changes it."""

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_bandit.engine.interval import interval
from stream_bandit.engine.progress import OpenOrder, OpenSplit
from stream_bandit.policies.sampling import Sample
from stream_bandit.policies.traffic import TrafficPolicy, Verdict

if TYPE_CHECKING:
    from stream_bandit.engine.engine import Engine


class Standing(NamedTuple):
    """A held arm's figures over its whole stay, in the user's units."""

    arm: str
    payload: bytes
    pulls: int
    reward: float
    mean: float | None = None
    interval: tuple[float, float] | None = None
    #: Under splits: its share of the newest, and its chance of being the best held arm.
    share: float | None = None
    p_best: float | None = None


class WantedRecords(NamedTuple):
    partition: int
    offset: int
    in_pass: bool  # else they are arrivals
    sample: Sample | None  # of the other records, only those of held arms matter


class EngineView:
    def __init__(self, engine: "Engine") -> None:
        self._engine, self._slots, self._stream = engine, engine.slots, engine.stream

    @property
    def finished(self) -> bool:
        return self._engine.finished

    @property
    def rounds(self) -> int:
        return self._engine.rounds

    @property
    def open_orders(self) -> Collection[OpenOrder]:
        return self._engine.open.values()

    @property
    def open_splits(self) -> Collection[OpenSplit]:
        return self._engine.splits.by_number.values()

    @property
    def newest_split(self) -> OpenSplit | None:
        return self._engine.splits.newest

    @property
    def pulls(self) -> int:
        return self._slots.settled

    @property
    def pulls_open(self) -> int:
        return self._slots.ordered - self._slots.settled + self._engine.splits.views()

    @property
    def total_reward(self) -> float:
        return self._engine.total_reward

    @property
    def arms_held(self) -> int:
        return len(self._slots.by_id)

    @property
    def held(self) -> Collection[str]:
        """Their ids, in the order they came."""
        return self._slots.by_id

    @property
    def peak_arms_held(self) -> int:
        return self._slots.peak

    @property
    def champion_changes(self) -> int:
        return self._slots.champion_changes

    @property
    def passes(self) -> int:
        return self._stream.passes

    @property
    def pass_done(self) -> bool:
        return self._stream.pass_done

    @property
    def pass_progress(self) -> float:
        return self._stream.progress

    @property
    def pass_records(self) -> int:
        return self._stream.pass_records

    @property
    def records_read(self) -> int:
        return self._stream.records_read

    @property
    def arrivals(self) -> int:
        return self._stream.arrivals

    @property
    def retirements_dropped(self) -> int:
        return self._stream.retirements.dropped

    @property
    def tail(self) -> Mapping[int, int]:
        """How far each partition of the arms topic has been followed."""
        return self._stream.tail

    @property
    def wanted(self) -> WantedRecords:
        """Where `Need.RECORDS` wants the arms topic read."""
        cursor = self._engine.cursor
        return WantedRecords(*cursor.next(), cursor is self._stream.pass_cursor, self._engine.sample)

    @property
    def verdict(self) -> Verdict:
        return self._engine.verdict()

    @property
    def arms_untried(self) -> int:
        """The arms that have had no pull. A later pass cannot tell which it met before, so then at least."""
        slots, stream = self._slots, self._stream
        pulled = int(np.count_nonzero(slots.stay_pulls))
        untried = max(stream.arm_count - slots.left_tried - pulled, 0)
        if stream.passes == 1:  # arrivals are not in `arm_count`
            untried = max(untried, len(slots.by_id) - pulled)
        return untried + stream.arrivals

    def leaders(self, count: int) -> list[Standing]:
        """The champion, then other held arms by their lower bounds. Empty if there is no champion."""
        slots, engine = self._slots, self._engine
        if slots.champion < 0:
            return []
        held = slots.held
        pulls, sums = slots.stay_pulls[held], slots.stay_sums[held]
        p_best = merits = None
        if ranking := engine.ranking():
            means, lows, highs, merits = ranking
        elif not issubclass(engine.policy_class, TrafficPolicy):
            means, (lows, highs) = (
                sums / np.maximum(pulls, 1e-300),
                interval(pulls, sums, engine.settings.sigma),
            )
        elif estimates := engine.estimates():
            means, lows, highs, p_best = estimates
        else:
            return []
        ranked = np.lexsort((-lows, held != slots.champion) if merits is None else (-merits,))[:count]
        low, high = engine.settings.reward_range
        figures = low + (high - low) * np.array([means[ranked], lows[ranked], highs[ranked]])
        split = engine.splits.newest
        shares = dict(zip(split.arms, split.shares.tolist(), strict=True)) if split else {}
        standings = []
        for index, (mean, least, most) in zip(ranked.tolist(), figures.T.tolist(), strict=True):
            arm, made = slots.arm(held[index]), float(pulls[index])
            standings.append(
                Standing(
                    arm.id,
                    arm.payload,
                    math.ceil(made),
                    low * made + (high - low) * float(sums[index]),
                    mean if made else None,
                    (least, most) if made and most < math.inf else None,
                    shares.get(arm, 0.0) if split else None,
                    None if p_best is None or math.isnan(p_best[index]) else float(p_best[index]),
                )
            )
        return standings
