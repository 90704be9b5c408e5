"""What `split` does with traffic, on a simulated site."""

import numpy as np
import pytest

from tests.policies.site import DAY, shares, site

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SIX = np.linspace(0.01, 0.02, 6)


def test_before_any_reward_has_settled_shares_are_even_and_no_arm_is_champion():
    run = site(SIX)
    run.run_until(590)
    assert shares(run) == pytest.approx(dict.fromkeys(range(6), 1 / 6))
    assert run.view.leaders(1) == []


def test_the_best_arm_becomes_champion_and_gets_nearly_all_views():
    run = site([0.01, 0.03, 0.02])
    run.run_until(DAY)
    assert run.champion() == 1
    assert shares(run)[1] > 0.97
