"""Rathod's paper claim by claim, and each place where it cannot be followed to the letter."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_bandit.catalogue.instances import instance_means
from stream_bandit.errors import InputError
from tests.policies.world import Tape, World, shuffled, steady

LINEAR = shuffled(np.linspace(0.99, 0.01, 30))


def plain_ucb_lam(arms, memory, horizon, reward, grow):
    """Algorithm 1 with lists and loops, and nothing of the package. Returns the arm of each pull."""
    made = []

    def ucb1(window, budget):
        pulls, sums = dict.fromkeys(window, 0), dict.fromkeys(window, 0)
        for t in range(min(budget, horizon - len(made))):
            if t < len(window):
                arm = window[t]
            else:
                indices = [sums[a] / pulls[a] + math.sqrt(2 * math.log(t) / pulls[a]) for a in window]
                arm = window[indices.index(max(indices))]
            pulls[arm] += 1
            sums[arm] += reward(arm, 1)
            made.append(arm)
        return max(window, key=pulls.get)

    if arms <= memory:
        ucb1(list(range(arms)), horizon)
    champion, budget = 0, memory * (memory + 2)
    while len(made) < horizon:
        others = [arm for arm in range(arms) if arm != champion]
        for first in range(0, len(others), memory - 1):
            champion = ucb1([champion, *others[first : first + memory - 1]], budget)
        budget = grow(budget)
    return made


GROWTH = {"ucb-lam": lambda budget: budget**2, "ucb-m": lambda budget: 2 * budget}


def check_against_plain(algorithm, means, memory, horizon, seed):
    world = World(
        algorithm, means, Tape(means, horizon, seed), memory=memory, horizon=horizon, batch_growth=0
    )
    plain = plain_ucb_lam(len(means), memory, horizon, Tape(means, horizon, seed), GROWTH[algorithm])
    assert world.run().sequence == plain
    return world


def test_unbatched_ucb_lam_is_the_plain_algorithm_pull_for_pull_into_the_third_pass():
    assert check_against_plain("ucb-lam", LINEAR, 4, 12_000, seed=1).passes == 3


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    algorithm=st.sampled_from(list(GROWTH)),
    means=st.lists(st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1), min_size=1, max_size=14),
    memory=st.integers(2, 6),
    horizon=st.integers(1, 1200),
    seed=st.integers(0, 99),
)
def test_unbatched_runs_of_any_shape_are_the_plain_algorithm(algorithm, means, memory, horizon, seed):
    check_against_plain(algorithm, means, memory, horizon, seed)


@pytest.mark.parametrize(
    ("algorithm", "passes", "rounds"),
    [("ucb-lam", 3, 530), ("two-pass-ucb-lam", 2, 720), ("ucb-m", 13, 3400)],
)
def test_a_million_pulls_take_the_expected_passes_and_rounds(algorithm, passes, rounds):
    world = World(algorithm, LINEAR, memory=4, horizon=10**6).run()
    assert world.passes == passes
    # `rounds` is what plain growth takes. Shrinking each window's last rounds adds up to a quarter.
    assert rounds < len(world.rounds) < 1.25 * rounds


def test_a_windows_last_round_is_too_small_to_decide_it():
    world = World("ucb-lam", LINEAR, memory=4, horizon=10 * 24 + 2 * 576).run()
    spent = np.cumsum([sum(count for _, count in each.orders) for each in world.rounds])
    assert 240 + 576 in spent
    assert 240 + 576 - spent[spent < 240 + 576].max() <= 576 / 16


@pytest.mark.parametrize(("arms", "memory", "windows"), [(30, 4, 10), (31, 4, 10), (10, 2, 9), (100, 10, 11)])
def test_every_pass_holds_every_arm_the_last_included_in_exactly_h_windows(arms, memory, windows):
    first = memory * (memory + 2)
    means = shuffled(np.linspace(0, 1, arms))
    world = World("ucb-lam", means, memory=memory, horizon=windows * (first + first**2)).run()
    assert world.passes == 2
    for number, budget in ((1, first), (2, first**2)):
        assert world.budgets(number) == [budget] * windows
        held = [held for at, held, _ in world.windows() if at == number]
        assert sorted([held[0][0], *(arm for window in held for arm in window[1:])]) == list(range(arms))


def test_the_first_arm_stays_champion_through_every_tie():
    world = steady("ucb-lam", [0.5] * 9, memory=3, horizon=2000).run()
    assert {round_.held[0] for round_ in world.rounds} == {0}


def test_two_pass_ucb_lam_rounds_its_budgets_to_exactly_t():
    world = World("two-pass-ucb-lam", LINEAR, memory=4, horizon=1_000_003).run()
    assert world.budgets(1) == [315] * 10  # (√400,002.2 − 1)/2 = 315.7
    assert sorted(world.budgets(2)) == [99_685] * 7 + [99_686] * 3


def test_two_pass_ucb_lam_refuses_a_window_with_fewer_pulls_than_arms():
    with pytest.raises(InputError, match=r"the least that works is --horizon 200$"):
        World("two-pass-ucb-lam", LINEAR, memory=4, horizon=199).run()
    assert World("two-pass-ucb-lam", LINEAR, memory=4, horizon=200).run().budgets(1) == [4] * 10


def test_the_hybrid_explores_by_the_natural_logarithm_and_shares_out_the_rest():
    world = World("two-pass-hybrid", LINEAR, memory=4, horizon=100_000, gap=0.2).run()
    first = [pulls for number, _, pulls in world.windows() if number == 1]
    assert {count for pulls in first for count in pulls.values()} == {411}  # ln(1 + 4·10⁸/30)/0.04 = 410.1
    # 39 seats: 29 challengers, and the champion in 10 windows.
    assert sorted(world.budgets(2)) == [8397] * 9 + [8398]
    assert 39 * 411 + sum(world.budgets(2)) == 100_000


def test_the_hybrid_carries_the_best_mean_into_its_second_pass():
    world = steady("two-pass-hybrid", [0.5, 0.2, 0.51, 0.3, 0.4], memory=3, horizon=5000, gap=0.5).run()
    assert next(held for number, held, _ in world.windows() if number == 2)[0] == 2


def test_the_hybrid_names_the_least_horizon_that_its_first_pass_fits_in():
    def fits(horizon):
        return 39 * math.ceil(math.log(1 + 0.04 * horizon**2 / 30) / 0.04) + 40 <= horizon

    least = next(filter(fits, range(1000, 100_000)))
    with pytest.raises(InputError, match=f"the least that works is --horizon {least}$"):
        World("two-pass-hybrid", LINEAR, memory=4, horizon=1000, gap=0.2).run()
    assert World("two-pass-hybrid", LINEAR, memory=4, horizon=least, gap=0.2).run().passes == 2


def test_the_printed_means_are_clipped_at_zero():
    means = instance_means("paper")
    assert means[:10] == pytest.approx([0.99, 0.89, 0.79, 0.69, 0.59, 0.49, 0.39, 0.29, 0.19, 0.09])
    assert means[10:].tolist() == [0] * 20


def test_two_passes_cost_linear_regret_when_the_gap_is_too_small_for_the_first():
    # Pass 1 gives the last window 22 pulls: too few for 0.51 to be played more than 0.5.
    world = steady("two-pass-ucb-lam", [0.5] * 20 + [0.51], memory=2, horizon=10_240, batch_growth=0).run()
    assert world.regret > 0.9 * 0.01 * 10_240


def test_squaring_ends_the_last_pass_early_so_a_lost_best_arm_stays_lost():
    def reward(arm, count):
        return count * (0 if arm == 99 and world.passes < 3 else world.means[arm])

    world = World("ucb-lam", [0.5] * 99 + [0.9], reward, memory=4, horizon=10**6)
    world.run()
    assert [len(world.budgets(number)) for number in (1, 2, 3)] == [33, 33, 3]
    assert world.champion != 99


def test_budgets_stop_growing_where_floats_stop_counting():
    world = steady("ucb-lam", [0.1, 0.9, 0.5], memory=2, max_order=2**53, batch_growth=4).run(until=2**54)
    assert [world.budgets(number)[0] for number in range(1, 7)] == [8, 64, 8**4, 8**8, 8**16, 2**53]


@pytest.mark.parametrize("algorithm", ["ucb-lam", "ucb-m"])
def test_a_horizon_too_short_for_the_first_pass_is_warned_of(algorithm):
    [warning] = World(algorithm, LINEAR, memory=4, horizon=239).run().warnings
    assert "first pass will not finish" in warning
    assert "--horizon 240" in warning
    assert not World(algorithm, LINEAR, memory=4, horizon=240).run().warnings


def test_elimination_crowns_the_best_survivor_where_most_played_would_never_move():
    world = steady("ucb-lam", [0.4, 0.6, 0.5, 0.1], memory=3, horizon=30, allocation="elimination").run()
    [(_, _, first), (_, second, _)] = world.windows()
    assert first == Counter({0: 5, 1: 5, 2: 5})
    assert second == (1, 3)


@pytest.mark.parametrize("algorithm", ["ucb-lam", "two-pass-ucb-lam"])
def test_min_order_leaves_a_window_room_to_choose(algorithm):
    world = steady(algorithm, [0.1, 0.2, 0.3, 0.4, 0.9], memory=3, horizon=6000, min_order=100).run()
    assert world.budgets(1) == [500, 500]
    assert world.windows()[2][1][0] == 4


def test_a_window_that_outlasts_the_run_reports_its_leader():
    def reward(arm, count):
        return count * (0 if arm == 1 and world.passes < 4 else world.means[arm])

    world = World("ucb-lam", [0.5, 0.9, 0.1], reward, memory=2)
    world.run(until=10**5)
    assert (world.passes, world.held, world.champion) == (4, (0, 1), 1)
