"""What the engine hands back to whoever drives it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from stream_bandit.policies.base import Floats, Indices
from stream_bandit.wire.stamps import Stamp

#: The policy evicted the arm, a record or a producer retired it, or a whole pass did not meet it.
Ending = Literal["evicted", "retired", "vanished"]


@dataclass(slots=True, eq=False)
class HeldArm:
    """An arm's stay in a slot. Open orders outlive it, and then find `slot` at -1."""

    id: str
    payload: bytes
    stamp: Stamp
    slot: int
    met_in_pass: int
    open_orders: int = 0


@dataclass(slots=True, eq=False)
class OpenOrder:
    number: int
    arm: HeldArm
    count: int
    stamp: Stamp  # of the record whose payload it carried


@dataclass(slots=True, eq=False)
class OpenSplit:
    """An arm's *place* is its index in `arms`, `shares` and `views`."""

    number: int
    arms: list[HeldArm]
    shares: Floats
    wanted_views: float
    #: Of the views, those that learn. Whoever sends the split may lower it, before it is stored.
    fraction: float
    replaced: bool = False
    #: Whoever drives the engine adds the views here as they are reported.
    views: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.views = np.zeros(len(self.arms))

    def slots(self) -> Indices:
        return np.array([arm.slot for arm in self.arms], np.intp)


#: An arm, held or not, its pulls, their reward in the user's units, and for a split's views when they began
#: and ended, in milliseconds. A plain tuple, since every order makes one.
SettledPulls = tuple[str, int, float, tuple[int, int] | None]


class EndedTrial(NamedTuple):
    """An arm that left its slot, with what it had earned there. Rewards are in the user's units."""

    arm: str
    pulls: float
    reward: float
    why: Ending


@dataclass(slots=True)
class Progress:
    """All that happened since it was last taken. Persist first if it says so, and only then send."""

    orders: list[OpenOrder] = field(default_factory=list)
    split: OpenSplit | None = None
    settled: list[SettledPulls] = field(default_factory=list)
    #: Arms that left without a pull, made or awaited, had no trial.
    ended: list[EndedTrial] = field(default_factory=list)

    @property
    def must_persist(self) -> bool:
        """Whether `Engine.save()` has to be stored, since a restart must know all that is out."""
        return bool(self.orders or self.split)
