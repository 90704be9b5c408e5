"""A setting that cannot work is refused before any pull, with what would work."""

import pytest

from stream_bandit.errors import InputError
from tests.policies.world import World

MEANS = [0.1, 0.5, 0.9, 0.3, 0.7]
HOLD_ALL = ["ucb1", "moss", "kl-ucb", "thompson", "successive-elimination"]
NEED_HORIZON = ["two-pass-ucb-lam", "two-pass-hybrid", "streaming-elimination", "constant-space"]
STREAMING = ["ucb-lam", "ucb-m", "two-pass-ucb-lam", "etc", "streaming-elimination", "constant-space"]


@pytest.mark.parametrize(
    ("algorithm", "options", "remedy"),
    [
        *((name, {"horizon": None}, "give --horizon") for name in NEED_HORIZON),
        *((name, {"memory": 4}, "use --memory 5, or an algorithm that streams") for name in HOLD_ALL),
        *((name, {"memory": 1}, "use --memory 2 or more") for name in STREAMING),
        ("ucb1", {"memory": 8, "arm_count": 50}, "use --memory 50"),
        ("ucb1", {"memory": 4, "arm_count": 2}, "use a --memory that fits them"),
        ("two-pass-ucb-lam", {"memory": 3, "horizon": 23}, "--horizon 24$"),
        ("two-pass-ucb-lam", {"memory": 3, "min_order": 100}, "--horizon 2000$"),
        ("two-pass-hybrid", {}, "needs --gap"),
        ("two-pass-hybrid", {"gap": 1.5}, "use 1 or less"),
        ("etc", {"gap": 5, "reward_range": (1, 3)}, "use 2 or less"),
        ("etc", {"gap": 1e-200}, "use --gap 1e-07 or more"),
        ("thompson", {"sigma": 1}, "give --reward-range, not --sigma"),
        ("kl-ucb", {"sigma": 1}, "give --reward-range, not --sigma"),
        ("ucb-lam", {"sigma": 1, "allocation": "thompson"}, "use ucb1 or moss"),
        ("ucb-lam", {"gap": 0.1}, "no use for --gap: drop it"),
        ("ucb1", {"allocation": "moss"}, "no use for --allocation: drop it"),
        ("etc", {"allocation": "moss"}, "no use for --allocation: drop it"),
        ("two-pass-ucb-lam", {"passes": 2}, "no use for --passes: drop it"),
        ("ucb-lam", {"half_life": 100}, "drop it, or use gauntlet"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_order(algorithm, options, remedy):
    with pytest.raises(InputError, match=remedy):
        World(algorithm, MEANS, **{"horizon": 1000} | options).order()


@pytest.mark.parametrize("algorithm", HOLD_ALL)
def test_retired_records_do_not_count_against_memory(algorithm):
    world = World(algorithm, MEANS, memory=5, horizon=100)
    world.retire(0)
    assert sorted(world.run().pulls) == [1, 2, 3, 4]


def test_a_two_pass_run_on_arms_that_fit_needs_no_least_horizon():
    assert World("two-pass-ucb-lam", MEANS, memory=5, horizon=7).run().passes == 1


@pytest.mark.parametrize(
    ("algorithm", "options", "warning"),
    [
        ("ucb1", {"horizon": 49, "min_order": 10}, "that takes --horizon 50"),
        ("etc", {"horizon": 1000, "gap": 0.1}, "5 arms at 691 pulls each"),
        ("constant-space", {"horizon": 500}, "5 arms at 150 pulls each"),
    ],
)
def test_a_horizon_too_short_to_try_every_arm_is_warned_of(algorithm, options, warning):
    [found] = World(algorithm, MEANS, **options).run().warnings
    assert warning in found


def test_run_refuses_on_a_real_broker_and_what_it_suggests_works(cli, name):
    cli("feed", name, "--instance", "linear:5")
    for options, remedy in (
        ("--algorithm two-pass-ucb-lam", "give --horizon"),
        ("--algorithm two-pass-ucb-lam --memory 3 --horizon 23", "the least that works is --horizon 24"),
        ("--algorithm ucb1 --memory 4 --horizon 24", "use --memory 5"),
    ):
        refused = cli("run", name, *options.split(), check=False)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert remedy in refused.stderr
    simulator = cli.spawn("reward", name)
    result = cli("run", name, "--algorithm", "ucb1", "--memory", 5, "--horizon", 24, "--json").json()
    assert result["pulls"] == 24
    simulator.stop()
