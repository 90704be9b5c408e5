"""The gateway's Prometheus metrics."""

from collections.abc import Callable
from functools import partial

from prometheus_client import Counter, Gauge, Histogram

from stream_bandit.monitor import new_registry

KINDS = ("learning", "champion", "no_arm")
OUTCOMES = ("accepted", "not_learning", "invalid", "out_of_range", "forged", "unavailable")
ROUTES = ("/v1/decide", "/v1/reward", "/v1/status")
STATES = ("starting", "waiting_for_arms", "serving", "broker_unreachable")

_BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class GatewayMetrics:
    """Every series exists from zero."""

    def __init__(self, experiment: str, state: Callable[[], str], orders_open: Callable[[], int]) -> None:
        self.registry = new_registry()
        counter = partial(Counter, namespace="stream_bandit", registry=self.registry)
        decisions = counter("decisions", "Answers to /v1/decide.", ["experiment", "kind"])
        rewards = counter("gateway_rewards", "Answers to /v1/reward.", ["experiment", "outcome"])
        durations = Histogram(
            "stream_bandit_request_duration_seconds",
            "Time from a request's headers to its answer.",
            ["experiment", "route"],
            registry=self.registry,
            buckets=_BUCKETS_S,
        )
        gauge = partial(Gauge, namespace="stream_bandit", registry=self.registry)
        states = gauge("state", "1 for the present state.", ["experiment", "state"])
        orders = gauge("gateway_orders_open", "Orders that this replica is serving.", ["experiment"])
        orders.labels(experiment).set_function(orders_open)
        self.decisions = {kind: decisions.labels(experiment, kind) for kind in KINDS}
        self.rewards = {outcome: rewards.labels(experiment, outcome) for outcome in OUTCOMES}
        self.durations = {route: durations.labels(experiment, route) for route in ROUTES}
        for name in STATES:
            states.labels(experiment, name).set_function(partial(lambda name: state() == name, name))
