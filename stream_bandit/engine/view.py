"""The engine as the service, the lab and the metrics see it. Nothing here changes it."""

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from stream_bandit.engine.interval import interval
from stream_bandit.engine.progress import OpenOrder

if TYPE_CHECKING:
    from stream_bandit.engine.engine import Engine


class Standing(NamedTuple):
    """A held arm's figures over its whole stay, in the user's units."""

    arm: str
    payload: bytes
    pulls: int
    mean: float | None
    interval: tuple[float, float] | None


class WantedRecords(NamedTuple):
    partition: int
    offset: int
    in_pass: bool  # else they are arrivals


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
    def pulls(self) -> int:
        return self._slots.settled

    @property
    def pulls_open(self) -> int:
        return self._slots.ordered - self._slots.settled

    @property
    def total_reward(self) -> float:
        return self._engine.total_reward

    @property
    def arms_held(self) -> int:
        return len(self._slots.by_id)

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
        return WantedRecords(*cursor.next(), cursor is self._stream.pass_cursor)

    def leaders(self, count: int) -> list[Standing]:
        """The champion, then other held arms by their lower bounds. Empty if there is no champion."""
        slots = self._slots
        if slots.champion < 0:
            return []
        others = [slot for slot in slots.best(count) if slot != slots.champion]
        return [self._standing(slot) for slot in [slots.champion, *others][:count]]

    def _standing(self, slot: int) -> Standing:
        arm, settings = self._slots.arm(slot), self._engine.settings
        pulls, sums = self._slots.stay_pulls[[slot]], self._slots.stay_sums[[slot]]
        if not pulls[0]:
            return Standing(arm.id, arm.payload, 0, None, None)
        low, high = settings.reward_range
        scaled = (sums / pulls, *interval(pulls, sums, settings.sigma))
        mean, least, most = (low + (high - low) * float(value[0]) for value in scaled)
        return Standing(arm.id, arm.payload, math.ceil(pulls[0]), mean, (least, most))
