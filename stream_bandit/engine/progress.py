"""What the engine hands back to whoever drives it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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
    #: Arms that left without ever being ordered had no trial, so a round adds at most M of these.
    ended: list[EndedTrial] = field(default_factory=list)

    @property
    def must_persist(self) -> bool:
        """Whether `Engine.save()` has to be stored, since a restart must know every order that is out."""
        return bool(self.orders)
