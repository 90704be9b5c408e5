import numpy as np
import pytest

from stream_bandit.catalogue.instances import instance_means
from stream_bandit.catalogue.layout import Layout
from stream_bandit.catalogue.rewards import NoDistribution, describe_mean, distribution
from stream_bandit.catalogue.source import instance_arms
from stream_bandit.errors import InputError

# Each payload with its mean and variance, worked out by hand.
KINDS = [
    ({"mean": 0.3}, 0.3, 0.21),
    ({"mean": -4, "sigma": 2}, -4, 4),
    ({"outcomes": [[0, 2], [0.5, 1], [1, 1], [9, 0]]}, 0.375, 0.171875),
    (describe_mean(1.5, (1, 3), None), 1.5, 0.75),
]


@pytest.mark.parametrize(("payload", "mean", "variance"), KINDS)
@pytest.mark.parametrize("count", [1, 40, 10**12])
def test_totals_have_the_mean_and_variance_of_that_many_pulls(payload, mean, variance, count):
    pays, rng = distribution(payload), np.random.default_rng(0)
    scores = (np.array([pays.total(rng, count) for _ in range(3000)]) - count * mean) / (
        count * variance
    ) ** 0.5
    assert pays.mean == pytest.approx(mean)
    assert scores.mean() == pytest.approx(0, abs=0.08)
    assert scores.var() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("payload", "mean", "variance"), KINDS)
def test_single_draws_have_the_mean_and_variance(payload, mean, variance):
    draws = distribution(payload).draws(np.random.default_rng(0), 50_000)
    assert (draws.mean(), draws.var()) == pytest.approx((mean, variance), rel=0.03)


@pytest.mark.parametrize(
    "payload",
    [
        {},
        {"mean": "0.5"},
        {"mean": True},
        {"mean": 1.5},
        {"mean": float("nan")},
        {"mean": 10**400, "sigma": 1},
        {"mean": 0, "sigma": -1},
        {"outcomes": []},
        {"outcomes": [[1, 0]]},
        {"outcomes": [[1, -1], [0, 2]]},
        {"outcomes": [1, 2]},
    ],
)
def test_a_payload_that_does_not_say_what_it_pays_has_no_distribution(payload):
    with pytest.raises(NoDistribution):
        distribution(payload)


@pytest.mark.parametrize(
    ("name", "means"),
    [
        ("linear:3", [0.99, 0.5, 0.01]),
        ("Linear: 1", [0.99]),
        ("close:3", [0.6, 0.5, 0.4]),
        ("needle:3", [0.6, 0.5, 0.5]),
        ("clicks:3", [0.05, 0.0125, 0.01]),
        ("paper", [0.99, 0.89, 0.79, 0.69, 0.59, 0.49, 0.39, 0.29, 0.19, 0.09] + [0] * 20),
    ],
)
def test_instances_have_their_documented_means(name, means):
    assert instance_means(name).tolist() == pytest.approx(means)


@pytest.mark.parametrize(
    "name", ["", "linear", "linear:0", "linear:-3", "linear:1e999", "paper:3", "cubic:9"]
)
def test_an_unknown_or_impossible_instance_is_refused(name):
    with pytest.raises(InputError, match="instance"):
        instance_means(name)


def test_an_instance_is_stretched_over_the_reward_range_or_made_gaussian():
    name, payload = next(instance_arms("needle:2", Layout(reward_range=(1, 6))))
    assert (name, payload) == ("arm-0", {"mean": 4, "outcomes": [[1, 2], [6, 3]]})
    assert next(instance_arms("needle:2", Layout(sigma=2))).payload == {"mean": 0.6, "sigma": 2}
