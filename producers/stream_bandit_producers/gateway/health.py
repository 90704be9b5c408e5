"""Whether Kafka is answering."""

import math
import time

# The client takes 10 seconds to admit an outage. A request cannot wait that long, so silence is the sign.
SILENCE_S = 3.0


class BrokerHealth:
    def __init__(self) -> None:
        self._heard_at = time.monotonic()
        self._writing_since = math.inf

    def heard(self) -> None:
        self._heard_at = time.monotonic()

    def writing(self) -> None:
        """A write began, or is being tried again."""
        self._writing_since = min(self._writing_since, time.monotonic())

    def written(self) -> None:
        self._writing_since = math.inf
        self.heard()

    def reachable(self) -> bool:
        return time.monotonic() - min(self._heard_at, self._writing_since) < SILENCE_S
