"""`stream-bandit reward`."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli import values
from stream_bandit.cli.options import (
    ARM_LIMITS,
    json_option,
    kafka_options,
    limit_options,
    log_options,
    metrics_options,
    option,
    seed_option,
    seed_or_drawn,
    topic_options,
)
from stream_bandit.cli.output import print_json
from stream_bandit.cli.signals import stop_on_signals
from stream_bandit.limits import Limits
from stream_bandit.transport.base import Connection

if TYPE_CHECKING:
    from stream_bandit.transport.topics import Topics


def _day(text: Any) -> float:
    if not (seconds := values.duration(text)):
        raise click.BadParameter(f"{text!r} is not above 0")
    return seconds


@click.command()
@topic_options
@seed_option
@option(
    "--rate",
    type=values.positive,
    metavar="N",
    help="Pulls or views a second.  [default: no limit for orders, 1000 for splits]",
)
@option("--per-pull", is_flag=True, help="Report each pull's reward, instead of totals or only the clicks.")
@option("--delay", type=values.duration, default="0", help="Time from a pull to its reward, such as 30s.")
@option("--swing", type=values.share, default=0.0, help="All rates rise and fall by this share over a day.")
@option("--day", type=_day, default="1d", help="The length of that day. Shorten it to watch a swing.")
@option("--loss", type=values.share, default=0.0, help="Share of reward reports that are never sent.")
@option("--duplicates", type=values.share, default=0.0, help="Share of reward reports that are sent twice.")
@json_option
@metrics_options(9465)
@limit_options(*ARM_LIMITS, "max_retirements")
@kafka_options
@log_options
def reward(
    topics: "Topics",
    seed: int | None,
    as_json: bool,
    listen: tuple[str, int],
    limits: Limits,
    connection: Connection,
    **options: Any,
) -> None:
    """Serve orders, or play a site that serves splits, until stopped.

    Each arm pays as the mean, sigma or outcomes in its payload say.
    """
    stop = stop_on_signals()

    from stream_bandit.monitor import new_registry, serve_metrics
    from stream_bandit.transport.connect import connect
    from stream_bandit_producers.simulator import Simulator, SimulatorOptions
    from stream_bandit_producers.simulator.metrics import SimulatorMetrics

    with closing(connect(connection)) as transport:
        simulator = Simulator(
            transport, topics, SimulatorOptions(seed=seed_or_drawn(seed), **options), limits
        )
        registry = new_registry()
        registry.register(SimulatorMetrics(simulator, topics.name))

        def not_ready() -> str | None:
            return None if (state := simulator.state) == "serving" else state

        with serve_metrics(registry, *listen, not_ready):
            simulator.run(stop)
    if as_json:
        print_json({"pulls_served": simulator.pulls_served, "regret": simulator.regret})
    else:
        click.echo(f"served {simulator.pulls_served:,} pulls, with a regret of {simulator.regret:,.1f}")
