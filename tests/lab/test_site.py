"""`simulate` on a site: a duration, a level that swings or fades, and a horizon that is kept hidden."""

import math

import pytest

from stream_bandit import InputError, Policy, Pull, Read, simulate

HOUR, DAY = 3600, 86400
#: Until the first reward comes, both arms are shown evenly, so a view loses 0.1 at level 1.
BLIND = {"arms": [0.1, 0.3], "traffic": 10, "delay": 2 * DAY, "runs": 2, "jobs": 1}


@pytest.mark.parametrize("algorithm", ["split", "gauntlet", "ucb-lam", "thompson"])
@pytest.mark.parametrize(
    ("site", "level"),
    [
        ({"duration": DAY}, 1),
        ({"duration": DAY, "swing": 0.4}, 1),
        ({"duration": 6 * HOUR, "fade": 3 * HOUR}, 0.75 / math.log(2)),
    ],
)
def test_every_view_is_scored_at_its_level(algorithm, site, level):
    [result] = simulate(algorithms=algorithm, **BLIND, **site)
    assert result.simulated_seconds == site["duration"]
    assert result.lost_mean == pytest.approx(0.1 * level * 10 * site["duration"], rel=0.01)


def test_each_run_starts_at_another_time_of_day():
    [result] = simulate(algorithms="split", **BLIND | {"runs": 20}, duration=HOUR, swing=0.4)
    levels = [lost / (0.1 * 10 * HOUR) for lost in result.regrets]
    assert 0.58 < min(levels) < 0.75
    assert 1.25 < max(levels) < 1.42


def test_split_loses_less_of_a_sites_reward_than_orders_do():
    site = {"traffic": 20, "delay": 600, "duration": DAY / 2, "swing": 0.4}
    split, gauntlet = simulate("clicks:50", "split,gauntlet", **site, runs=2, jobs=1)
    assert split.learning_share == 1 > 10 * gauntlet.learning_share
    assert split.lost_mean < gauntlet.lost_mean / 2


class BestOnlyIfTold(Policy):
    def step(self, slots, stream):
        if slots.champion < 0:
            return Read(2)
        return Pull([slots.held[1 if self.settings.horizon else 0]], [64])


@pytest.mark.parametrize(("hidden", "regret"), [(False, 0), (True, 200)])
def test_a_hidden_horizon_ends_the_run_without_the_policy_knowing_it(hidden, regret):
    [result] = simulate([0.1, 0.3], BestOnlyIfTold, horizon=1000, order="given", hide_horizon=hidden, jobs=1)
    assert result.regret_mean == pytest.approx(regret)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"duration": DAY}, "--traffic"),
        ({"traffic": 1}, "--duration"),
        ({"traffic": 1, "duration": DAY, "swing": 2}, "--swing"),
        ({"horizon": 1000, "hide_horizon": True, "algorithms": "two-pass-ucb-lam"}, "--hide-horizon"),
    ],
)
def test_a_site_that_cannot_be_played_is_refused_by_name(options, named):
    with pytest.raises(InputError, match=named):
        simulate([0.1, 0.3], **options)
