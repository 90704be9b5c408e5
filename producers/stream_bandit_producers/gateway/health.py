"""Whether Kafka is answering, and the threads that keep trying while it is not."""

import logging
import math
import threading
import time
from collections.abc import Callable

from stream_bandit.errors import StreamBanditError

log = logging.getLogger(__name__)

# The client takes 10 seconds to admit an outage. A request cannot wait that long, so silence is the sign.
SILENCE_S = 3.0
_RETRY_S = 0.5


class Health:
    def __init__(self) -> None:
        self.caught_up = threading.Event()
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


def repeat(step: Callable[[], None], stop: threading.Event) -> None:
    """Call `step` until `stop`. An expected failure is logged once and outlived."""
    failure = None
    while not stop.is_set():
        try:
            step()
            failure = None
        except StreamBanditError as error:
            if str(error) != failure and not stop.is_set():
                log.warning("%s; trying again", error)
            failure = str(error)
            stop.wait(_RETRY_S)
