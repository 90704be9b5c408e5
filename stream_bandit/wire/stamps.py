"""Which of an arm's records is the newest, and what is remembered of retired arms."""

from collections import OrderedDict
from typing import NamedTuple


class Stamp(NamedTuple):
    """Where and when a record was written."""

    partition: int
    offset: int
    timestamp: int = 0

    def after(self, other: "Stamp") -> bool:
        """Added partitions move keys, and then only the timestamps can order an arm's records."""
        if self.partition == other.partition:
            return self.offset > other.offset
        return (self.timestamp, self.partition) > (other.timestamp, other.partition)


class ArmRecord(NamedTuple):
    id: str
    payload: bytes | None  # None retires the arm
    stamp: Stamp


class Retirements:
    """Keeps a retired arm's older record, which compaction may not have removed, from bringing it back."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.stamps: OrderedDict[str, Stamp] = OrderedDict()
        self.dropped = 0

    def add(self, arm: str, stamp: Stamp) -> None:
        if not self.covers(arm, stamp):
            self.stamps[arm] = stamp
            self.stamps.move_to_end(arm)
        while len(self.stamps) > self._capacity:
            self.stamps.popitem(last=False)
            self.dropped += 1

    def covers(self, arm: str, stamp: Stamp) -> bool:
        retired = self.stamps.get(arm)
        return retired is not None and not stamp.after(retired)
