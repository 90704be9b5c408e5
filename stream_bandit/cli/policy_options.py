"""The options that become a run's `Settings`."""

import sys
from pathlib import Path
from typing import Any

import click

from stream_bandit.cli import values
from stream_bandit.cli.options import bundle, option, reward_range_option, seed_option
from stream_bandit.policies.registry import ALGORITHMS
from stream_bandit.policies.settings import ALLOCATIONS, Settings, default_memory


def find_policies_here() -> None:
    """Let `module:Class` name a file in the working folder, which a console script leaves off the path."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)


def _gather(**given: Any) -> dict[str, Any]:
    if ":" in given["algorithm"]:
        find_policies_here()
    given["memory"] = given["memory"] or default_memory(given["algorithm"])
    if isinstance(given["half_life"], float):
        given["half_life"], given["half_life_seconds"] = None, given["half_life"]
    return given


def _pulls_or_seconds(text: Any) -> int | float:
    """A number alone counts pulls, and with a unit it is a duration."""
    return values.duration(text) if str(text).strip().lower().endswith(tuple("smhd")) else values.count(text)


#: Gives `policy`: the fields of `Settings` by name, but for `arm_count`. `seed` is None if it was not given.
policy_options = bundle(
    "policy",
    _gather,
    option("--algorithm", default=Settings.algorithm, help=f"{', '.join(ALGORITHMS)}, or module:Class."),
    option(
        "--memory",
        type=values.count,
        metavar="M",
        help=f"Most arms held at once.  [default: {Settings.memory}; {default_memory('split')} for split; "
        f"{default_memory('halving')} for halving]",
    ),
    option("--horizon", type=values.count, metavar="T", help="Pulls to make."),
    option(
        "--batch-growth",
        type=values.number,
        default=Settings.batch_growth,
        help="A round's size, as a share of the pulls it rests on. 0 orders one pull at a time.",
    ),
    option("--min-order", type=values.count, default=Settings.min_order, help="Fewest pulls in an order."),
    option("--max-order", type=values.count, default=Settings.max_order, help="Most pulls in an order."),
    option(
        "--allocation",
        type=click.Choice(ALLOCATIONS),
        default=Settings.allocation,
        help="Rule inside a window.",
    ),
    option("--gap", type=values.positive, help="Least gap to the best mean (two-pass-hybrid, etc)."),
    option("--sigma", type=values.positive, help="Rewards are sub-Gaussian with this scale, and unbounded."),
    option("--passes", type=values.count, default=Settings.passes, help="Passes of streaming-elimination."),
    option(
        "--half-life",
        type=_pulls_or_seconds,
        metavar="N|DURATION",
        help="Evidence counts half after so many pulls (gauntlet, split), or a time such as 1d (split).",
    ),
    option(
        "--prior-weight",
        type=values.share,
        default=Settings.prior_weight,
        help="What a view of an arm's past counts is worth, from 0 to 1 (split).",
    ),
    option("--minimize", is_flag=True, help="Look for the lowest mean (halving)."),
    option(
        "--stop-at",
        type=values.percentage,
        metavar="P",
        help="Stop once this sure, such as 0.95, that no held arm beats the champion.",
    ),
    option(
        "--within",
        type=values.percentage,
        default=Settings.within,
        metavar="SHARE",
        help="For --stop-at: by more than this share of its mean, such as 5%.",
    ),
    option(
        "--holdout",
        type=values.percentage,
        default=Settings.holdout,
        metavar="SHARE",
        help="Show this share of the users an even split, to measure the lift (split).",
    ),
    reward_range_option,
    seed_option,
)
