"""How far each partition of orders may be committed."""

from collections import Counter
from collections.abc import Iterable

from stream_bandit_producers.simulator.draws import Place


class Ledger:
    """A record is held while it has an open order, a delayed reward or a write not yet acknowledged."""

    def __init__(self) -> None:
        self._holds: Counter[Place] = Counter()
        self._read_to: dict[int, int] = {}

    def read_to(self, partition: int, position: int) -> None:
        self._read_to[partition] = position

    def hold(self, place: Place) -> None:
        self._holds[place] += 1

    def release(self, place: Place) -> None:
        self._holds[place] -= 1
        if not self._holds[place]:
            del self._holds[place]

    def forget(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            self._read_to.pop(partition, None)

    def positions(self) -> dict[int, int]:
        positions = dict(self._read_to)
        for partition, offset in self._holds:
            if offset < positions.get(partition, 0):
                positions[partition] = offset
        return positions
