"""Which arms are alive and which are retired, by the same rule as the consumer's."""

from collections import OrderedDict
from typing import Generic, TypeVar

from stream_bandit.wire.stamps import Retirements, Stamp

Known = TypeVar("Known")


class NewestArms(Generic[Known]):
    """Keeps what the newest record of each arm says, in whatever order the partitions are read."""

    def __init__(self, max_retirements: int) -> None:
        self._retirements = Retirements(max_retirements)
        self.retired = self._retirements.stamps
        self.alive: OrderedDict[str, tuple[Stamp, Known]] = OrderedDict()

    def note(self, arm: str, stamp: Stamp, known: Known | None) -> bool:
        """None retires the arm. Returns False if a newer record was noted before."""
        if self._retirements.covers(arm, stamp) or (arm in self.alive and self.alive[arm][0].after(stamp)):
            return False
        if known is None:
            self._retirements.add(arm, stamp)
            self.alive.pop(arm, None)
        else:
            self.alive[arm] = stamp, known
            self.alive.move_to_end(arm)
            self.retired.pop(arm, None)
        return True
