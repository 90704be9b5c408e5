"""The metrics of `reward`, read when they are scraped."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_bandit_producers.caller import Caller
from stream_bandit_producers.simulator.loop import STATES, Simulator


class RewardMetrics(Collector):
    def __init__(self, producer: Simulator | Caller, experiment: str) -> None:
        self._producer, self._experiment = producer, experiment

    def collect(self) -> Iterator[Metric]:
        producer, name = self._producer, self._experiment
        if isinstance(producer, Caller):
            own = _counter("calls_failed", "Calls that raised, timed out or returned no number.")
            own.add_metric([name], producer.calls_failed)
        else:
            own = _counter("regret", "True regret, against the best arm alive when each pull was served.")
            own.add_metric([name], producer.regret)
        served = _counter("pulls_served", "Pulls or views that this producer served.")
        served.add_metric([name], producer.pulls_served)
        rejected = _counter("records_rejected", "Records that were skipped.", "topic", "reason")
        for labels, count in producer.rejected.items():
            rejected.add_metric([name, *labels], count)
        states = GaugeMetricFamily(
            "stream_bandit_state", "1 for the current state.", labels=["experiment", "state"]
        )
        current = producer.state
        for state in STATES:
            states.add_metric([name, state], state == current)
        yield from (own, served, rejected, states)


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"stream_bandit_{name}", meaning, labels=["experiment", *labels])
