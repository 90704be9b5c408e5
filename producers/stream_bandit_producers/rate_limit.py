"""Keeping to a rate."""

# Time lost to a pause is made up only this far, so that no burst follows it.
_CATCH_UP_S = 0.1


class RateLimit:
    """`rate` is in units a second, or None for no limit. Times are those of a monotonic clock."""

    def __init__(self, rate: float | None) -> None:
        self._unit_s = 1 / rate if rate else 0.0
        self._started = False
        #: When the next unit may start.
        self.next_at = 0.0

    def spend(self, units: int, now: float) -> None:
        start = max(self.next_at, now - _CATCH_UP_S) if self._started else now
        self.next_at, self._started = start + units * self._unit_s, True
