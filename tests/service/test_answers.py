"""The stopping rule, the lift and the untried arms, as `status` gives them."""

import numpy as np

from tests.service.test_splits import splits

RATES = {"a": 0.1, "b": 0.5, "c": 0.2}


def play(stage, seconds, group=0):
    """One replica serves 40 views a second of the newest split, and a holdout beside them."""
    rng = np.random.default_rng(0)
    for second in range(seconds):
        split = splits(stage)[-1]
        shares = np.array([arm["share"] for arm in split["arms"]])
        lanes = {
            group: rng.multinomial(40, shares),
            2: rng.multinomial(4 * bool(split["holdout"]), [1 / 3] * 3),
        }
        for lane, counts in lanes.items() if split["learn"] else ():
            head = {"split": split["id"], "by": f"{stage.now}-{second}", "group": lane}
            stage.send(head | {"views": [[place, int(count)] for place, count in enumerate(counts) if count]})
            for place, count in enumerate(counts):
                for seq in range(rng.binomial(count, RATES[split["arms"][place]["arm"]])):
                    stage.send(head | {"place": place, "seq": seq, "reward": 1})
        stage.wait(1)


def begin(stage, **settings):
    stage.feed(**RATES)
    stage.start("split", wait_s=2, **settings)
    stage.wait(5)


def test_a_run_with_a_stopping_rule_finishes_on_its_winner_and_stays_finished(stage):
    begin(stage, stop_at=0.95)
    assert (stage.status().can_stop, stage.status().winner, stage.status().arms_untried) == (False, None, 3)
    play(stage, 60)
    last = splits(stage)[-1]
    assert (last["learn"], last["arms"][0]["arm"], last["arms"][0]["share"]) == (0, "b", 1)
    for _ in range(2):
        status = stage.status()
        assert (status.state, status.can_stop, status.winner, status.champion) == ("finished", True, "b", "b")
        assert status.arms_untried == 0
        stage.start("split", wait_s=2, stop_at=0.95)
        stage.wait(5)


def test_the_rule_may_be_added_to_a_run_that_is_under_way(stage):
    begin(stage)
    play(stage, 20)
    assert (stage.status().can_stop, stage.status().lift_measured) == (None, False)
    stage.start("split", wait_s=2, stop_at=0.95, within=0.05)
    stage.wait(2)
    play(stage, 80)
    assert stage.status().winner == "b"


def test_a_holdout_reaches_the_replicas_and_measures_the_lift(stage):
    begin(stage, holdout=0.1)
    play(stage, 60)
    status = stage.status()
    assert (splits(stage)[-1]["holdout"], status.lift_measured) == (0.1, True)
    assert 0 < status.lift_interval[0] < 0.9 * (0.5 / (0.8 / 3) - 1) < status.lift_interval[1]


def test_filtered_views_draw_a_warning(stage):
    begin(stage)
    play(stage, 20, group=1)
    assert "filtered" in stage.status().warning_codes


def test_an_algorithm_that_sends_orders_counts_its_untried_arms_too(stage):
    stage.feed(**{f"arm{number}": 0.5 for number in range(10)})
    stage.start("gauntlet", memory=4)
    stage.play(3)
    tried = {order["arm"] for order in stage.ordered}
    stage.wait(1)
    assert 0 < stage.status().arms_untried == 10 - len(tried)
    stage.play(200)
    assert stage.status().arms_untried == 0
