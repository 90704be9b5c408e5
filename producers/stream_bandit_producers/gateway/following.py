"""The thread that reads the control topic and every experiment's topics, all over one reader."""

import logging
import time
from collections import deque
from contextlib import suppress

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import TopicMissing, Transport, Unreachable
from stream_bandit.transport.follow import Follower, Subscription
from stream_bandit_producers.gateway.catalogues import CatalogueReaders
from stream_bandit_producers.gateway.experiments import ExperimentTable, ServedExperiment
from stream_bandit_producers.gateway.health import BrokerHealth
from stream_bandit_producers.gateway.intake import RecordIntake
from stream_bandit_producers.gateway.options import GatewayOptions
from stream_bandit_producers.gateway.reading import ExperimentReading
from stream_bandit_producers.skipped import SkippedRecords

log = logging.getLogger(__name__)

_POLL_S = 0.2
_REST_S = 0.03  # or every record of a busy experiment would cost a fetch and a look at all the others
_CHECK_S = 1.0
# Fetches are silent about added partitions and deleted topics, so each check asks after some experiments.
EXPERIMENTS_PER_CHECK = 8
# In one step, so that a start with many experiments still hears of a pause.
_MOST_REFRESHED = 300


class TopicFollowing:
    def __init__(
        self, transport: Transport, options: GatewayOptions, table: ExperimentTable, health: BrokerHealth
    ) -> None:
        self._limits, self._table, self._health = options.limits, table, health
        self._follower, self._skipped = Follower(transport), SkippedRecords()
        self._catalogues = CatalogueReaders(self._follower, table.lock)
        self._control = Subscription(self._follower, options.control_topic, table.take_control)
        self._control_fault: str | None = None
        self._readings: dict[ServedExperiment, ExperimentReading] = {}
        self._turns: deque[ServedExperiment] = deque()
        self._missing: set[str] = set()
        self._version, self._check_at = -1, 0.0

    def step(self) -> None:
        checking = time.monotonic() >= self._check_at
        if checking or (self._control.ends is None and not self._control_fault):
            self._check_control()
        if not self._table.complete and (self._control.caught_up or self._control_fault):
            self._table.mark_complete()
        if self._table.complete and self._version != self._table.version:
            self._adopt()
        if checking:
            self._check_experiments()
            self._check_at = time.monotonic() + _CHECK_S
        stale = self._advance(retry_missing=checking)
        self._refresh(stale[:_MOST_REFRESHED])
        if not stale and self._table.complete:
            time.sleep(_REST_S)
        wait_s = 0 if stale else _POLL_S
        if not self._follower.poll(wait_s):
            time.sleep(wait_s)

    def close(self) -> None:
        self._follower.close()

    def _check_control(self) -> None:
        """This also shows that the broker is there. One experiment can do without the topic."""
        try:
            self._control.refresh()
            self._control_fault = None
        except Unreachable:
            raise
        except StreamBanditError as error:
            if str(error) != self._control_fault and (
                self._table.declared or not isinstance(error, TopicMissing)
            ):
                log.warning("%s: no pause, pin or disable reaches this replica", error)
            self._control_fault = str(error)
        self._health.heard()

    def _adopt(self) -> None:
        self._version = self._table.version
        for experiment in [each for each in self._readings if each.removed]:
            self._readings.pop(experiment).close()
        for experiment in self._table.all():
            if experiment not in self._readings:
                intake = RecordIntake(experiment, self._table, self._health, self._skipped)
                self._readings[experiment] = ExperimentReading(
                    experiment, self._table, intake, self._follower, self._catalogues, self._limits
                )
                self._turns.append(experiment)
        self._turns = deque(each for each in self._turns if not each.removed)

    def _check_experiments(self) -> None:
        for experiment, reading in self._readings.items():
            reading.sweep()
            if not experiment.ready:
                experiment.lacks_a_topic = any(
                    each.topic in self._missing for each in reading.subscriptions()
                )
        for _ in range(min(len(self._turns), EXPERIMENTS_PER_CHECK)):
            self._turns.rotate(-1)
            if self._turns[-1].ready:  # a start would never reach ends that keep moving
                for subscription in self._readings[self._turns[-1]].subscriptions():
                    subscription.expire()

    def _advance(self, retry_missing: bool) -> list[Subscription]:
        """Returns the subscriptions that need fresh offsets."""
        stale: dict[Subscription, None] = {}
        for reading in self._readings.values():
            reading.advance()
            for subscription in reading.subscriptions():
                if subscription.ends is None:
                    stale[subscription] = None
        self._missing.intersection_update(each.topic for each in stale)
        found = [each for each in stale if each.topic not in self._missing]
        return found + [each for each in stale if retry_missing and each.topic in self._missing]

    def _refresh(self, stale: list[Subscription]) -> None:
        spans = {}
        for topic in {each.topic for each in stale}:
            with suppress(TopicMissing):
                spans[topic] = self._follower.transport.spans(topic)
        for subscription in stale:
            subscription.resume(spans.get(subscription.topic))
            if subscription.topic not in spans and subscription.topic not in self._missing:
                self._missing.add(subscription.topic)
                self._skipped.warn(f"{TopicMissing(subscription.topic)}: waiting for it")
