"""What the gateway remembers of the arms topic: recent retirements and recent payloads, both capped."""

from stream_bandit.wire.stamps import ArmRecord
from stream_bandit_producers.arms import NewestArms

MAX_RECENT_ARMS = 50_000
MAX_RECENT_BYTES = 32 * 1024 * 1024


class RecentArms(NewestArms[bytes]):
    """Orders and the status record bring their own payloads. These only override them when newer."""

    _bytes = 0

    def update(self, record: ArmRecord) -> None:
        self._bytes -= self._size(record.id)
        self.note(record.id, record.stamp, record.payload)
        self._bytes += self._size(record.id)
        while len(self.alive) > MAX_RECENT_ARMS or self._bytes > MAX_RECENT_BYTES:
            self._bytes -= self._size(next(iter(self.alive)))
            self.alive.popitem(last=False)

    def payload(self, arm: str, otherwise: bytes) -> bytes:
        """The arm's latest payload. Asking keeps it from being forgotten."""
        if arm not in self.alive:
            return otherwise
        self.alive.move_to_end(arm)
        return self.alive[arm][1]

    def any_live(self) -> tuple[str, bytes] | None:
        """The arm that was last served or published."""
        return next(((arm, self.alive[arm][1]) for arm in reversed(self.alive)), None)

    def _size(self, arm: str) -> int:
        return len(arm) + len(self.alive[arm][1]) if arm in self.alive else 0
