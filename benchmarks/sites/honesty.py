"""How often split's 95% intervals hold the true mean, and how often a `p_best` near 0.9 is right.

The true mean is an arm's rate times the mean level of the views that have settled.
"""

import math

import click
import numpy as np

from benchmarks.sites import cases
from benchmarks.sites.play import play_split
from benchmarks.sites.visitors import Sales, clicks
from stream_bandit.lab.cores import spread
from stream_bandit.lab.site import DAY, Level, Site

KINDS = ("equal", "daily", "fading", "revenue", "arrivals", "many")


def case_of(kind, rng):
    """Runs end after an hour to two days."""
    seconds = 3600 * 48 ** rng.random()
    level = Level(fade=6 * 3600) if kind == "fading" else Level(0.4, rng.uniform(0, 2 * math.pi))
    site = Site(20 if kind in ("revenue", "many") else 5, cases.DELAY, seconds, level)
    rates = np.full(6, 0.015) if kind == "equal" else rng.uniform(0.01, 0.02, 100 if kind == "many" else 6)
    if kind == "revenue":
        return cases.Case(site, Sales(rates, 40, 1, 2000), 2000)
    return cases.Case(site, clicks(rates), changes=cases.feed(6, seconds / 8, 9 * DAY) * (kind == "arrivals"))


def judge(kind, run):
    """Whether the champion's interval holds, the share of all that do, the top `p_best`, and if it won."""
    rng = np.random.default_rng([KINDS.index(kind), run])
    case = case_of(kind, rng)
    driver = play_split(case, rng, stretch=0.04)
    arms = [arm for arm in driver.view.leaders(1000) if arm.interval]
    rates = case.payouts.rates[[int(arm.arm) for arm in arms]]
    truths = rates * case.site.level.mean(0, driver.view.pulls / case.site.rate)
    held = [arm.interval[0] <= truth <= arm.interval[1] for arm, truth in zip(arms, truths, strict=True)]
    surest = int(np.argmax([arm.p_best for arm in arms]))
    return held[0], np.mean(held), arms[surest].p_best, rates[surest] == rates.max()


@click.command(help=__doc__)
@click.option("--runs", default=300)
@click.option("--jobs", type=int)
def main(runs, jobs):
    click.echo(f"{'case':10}{'champion':>10}{'all arms':>10}{'runs near 0.9':>15}{'claimed':>9}{'right':>7}")
    for kind in KINDS:
        with spread(lambda run, kind=kind: judge(kind, run), runs, jobs) as results:
            champion, every, claimed, right = np.array(list(results)).T
        near = (claimed > 0.8) & (claimed < 0.97)
        line = f"{kind:10}{champion.mean():10.1%}{every.mean():10.1%}{near.sum():15}"
        if kind != "equal" and near.any():
            line += f"{claimed[near].mean():9.2f}{right[near].mean():7.2f}"
        click.echo(line)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.sites.honesty")
