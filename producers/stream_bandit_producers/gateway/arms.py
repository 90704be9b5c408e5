"""What the gateway remembers of the arms topic: recent retirements and recent payloads, both capped."""

from collections import OrderedDict

from stream_bandit.limits import Limits

MAX_RECENT_ARMS = 50_000
MAX_RECENT_BYTES = 32 * 1024 * 1024


class Arms:
    """Orders and the status record bring their own payloads. These only override them when newer."""

    def __init__(self, limits: Limits) -> None:
        self._max_retirements = limits.max_retirements
        self.retired: OrderedDict[str, None] = OrderedDict()
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._recent_bytes = 0

    def update(self, arm: str, payload: bytes | None) -> None:
        """The topic's next record. A payload of None retires the arm."""
        self.retired.pop(arm, None)
        self._forget(arm)
        if payload is None:
            self.retired[arm] = None
            if len(self.retired) > self._max_retirements:
                self.retired.popitem(last=False)
            return
        self._recent[arm] = payload
        self._recent_bytes += len(arm) + len(payload)
        while len(self._recent) > MAX_RECENT_ARMS or self._recent_bytes > MAX_RECENT_BYTES:
            self._forget(next(iter(self._recent)))

    def payload(self, arm: str, otherwise: bytes) -> bytes:
        """The arm's latest payload. Asking keeps it from being forgotten."""
        if arm not in self._recent:
            return otherwise
        self._recent.move_to_end(arm)
        return self._recent[arm]

    def any_live(self) -> tuple[str, bytes] | None:
        """The arm that was last served or published."""
        return next(reversed(self._recent.items()), None)

    def _forget(self, arm: str) -> None:
        if (payload := self._recent.pop(arm, None)) is not None:
            self._recent_bytes -= len(arm) + len(payload)
