"""Simulated time, against arithmetic and against serving one view at a time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_bandit import simulate
from stream_bandit.engine.progress import OpenOrder
from stream_bandit.lab.site import Site
from stream_bandit.lab.timing import Traffic
from tests.lab.test_driver import Sweep


def settle_times(traffic, count):
    times = {}
    while len(times) < count:
        times |= dict.fromkeys([order.number for order in traffic.next_settled()], traffic.now)
    return times


def test_open_orders_share_the_views_and_settle_a_delay_after_their_last_pull():
    traffic = Traffic(Site(rate=10, delay=100))
    traffic.add(OpenOrder(0, None, 50, None))
    traffic.add(OpenOrder(1, None, 150, None))
    # Both get 5 views a second for 10 seconds. The larger then gets all 10 for its other 100.
    assert settle_times(traffic, 2) == pytest.approx({0: 110, 1: 120})


def test_a_new_order_slows_those_that_are_being_served():
    traffic = Traffic(Site(rate=1, delay=10))
    traffic.add(OpenOrder(0, None, 5, None))
    traffic.add(OpenOrder(1, None, 100, None))
    assert settle_times(traffic, 1) == {0: 20}  # the other has had 15 views by now
    traffic.add(OpenOrder(2, None, 30, None))
    assert settle_times(traffic, 2) == pytest.approx({2: 20 + 60 + 10, 1: 135 + 10})


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.sampled_from([0, 7, 500]))
def test_times_agree_with_serving_one_view_at_a_time(counts, delay):
    left, views, expected = dict(enumerate(counts)), 0, {}
    while left:
        for number in list(left):
            views, left[number] = views + 1, left[number] - 1
            if not left[number]:
                del left[number]
                expected[number] = views + delay
    traffic = Traffic(Site(rate=1, delay=delay))
    for number, count in enumerate(counts):
        traffic.add(OpenOrder(number, None, count, None))
    assert settle_times(traffic, len(counts)) == pytest.approx(expected, abs=len(counts) + delay / 100)


def test_a_run_reports_its_length_the_traffic_it_used_and_each_pass():
    [result] = simulate([0.5] * 6, Sweep, horizon=60, memory=2, runs=1, traffic=4, delay=15)
    # Three rounds of 20 pulls, each served in 5 seconds and then awaited for 15.
    assert result.simulated_seconds == pytest.approx(60)
    assert result.learning_share == pytest.approx(0.25)
    assert result.pass_seconds == pytest.approx((60,))


def test_a_pass_that_the_horizon_cuts_short_has_no_time():
    [result] = simulate([0.5] * 6, Sweep, horizon=40, memory=2, runs=1, traffic=4, delay=15)
    assert result.pass_seconds == ()


def test_without_a_delay_every_view_is_a_pull():
    [result] = simulate("linear:30", "gauntlet", horizon=5000, memory=4, runs=1, traffic=50)
    assert (result.simulated_seconds, result.learning_share) == pytest.approx((100, 1))
