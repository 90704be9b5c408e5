"""The simulator's metrics, read when they are scraped."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_bandit_producers.simulator.loop import STATES, Simulator


class SimulatorMetrics(Collector):
    def __init__(self, simulator: Simulator, experiment: str) -> None:
        self._simulator, self._experiment = simulator, experiment

    def collect(self) -> Iterator[Metric]:
        simulator, name = self._simulator, self._experiment
        regret = _counter("regret", "True regret, against the best arm alive when each pull was served.")
        regret.add_metric([name], simulator.regret)
        served = _counter("pulls_served", "Pulls or views that this simulator served.")
        served.add_metric([name], simulator.pulls_served)
        rejected = _counter("records_rejected", "Records that were skipped.", "topic", "reason")
        for labels, count in simulator.rejected.items():
            rejected.add_metric([name, *labels], count)
        states = GaugeMetricFamily(
            "stream_bandit_state", "1 for the current state.", labels=["experiment", "state"]
        )
        current = simulator.state
        for state in STATES:
            states.add_metric([name, state], state == current)
        yield from (regret, served, rejected, states)


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"stream_bandit_{name}", meaning, labels=["experiment", *labels])
