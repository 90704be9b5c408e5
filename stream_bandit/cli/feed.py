"""`stream-bandit feed`."""

import itertools
import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import click

from stream_bandit.cli import values
from stream_bandit.cli.arm_options import ArmSource, arm_options, prior_columns
from stream_bandit.cli.options import (
    ARM_LIMITS,
    json_option,
    kafka_options,
    limit_options,
    log_options,
    option,
    reward_range_option,
    seed_or_drawn,
    topic_options,
)
from stream_bandit.cli.output import print_json
from stream_bandit.cli.signals import stop_on_signals
from stream_bandit.errors import InputError, StreamBanditError
from stream_bandit.limits import Limits
from stream_bandit.transport.base import Connection, TopicMissing

if TYPE_CHECKING:
    from stream_bandit.transport.topics import Topics
    from stream_bandit_producers.feed import ArmRecord

log = logging.getLogger(__name__)

_SEED = click.IntRange(min=0)


@click.command()
@topic_options
@arm_options
@option(
    "--prior-columns",
    "prior",
    type=prior_columns,
    metavar="views=COLUMN,reward=COLUMN",
    help="Past views and their summed reward, from which `split` starts each arm.",
)
@reward_range_option
@option("--sigma", type=values.positive, help="Make the arms Gaussian, with this standard deviation.")
@option(
    "--order",
    type=click.Choice(["random", "given"], False),
    help="Of the arms.  [default: random for --instance, given for FILE]",
)
@option("--seed", type=_SEED, help="Seed of a random order.  [default: drawn]")
@option("--shuffle", type=_SEED, metavar="SEED", help="Short for --order random --seed SEED.")
@option("--rate", type=values.positive, metavar="N", help="Arms a second.  [default: no limit]")
@option("--retire", multiple=True, metavar="ID", help="Retire this arm. May be repeated.")
@json_option
@limit_options(*ARM_LIMITS)
@kafka_options
@log_options
def feed(
    topics: "Topics",
    source: ArmSource,
    prior: tuple[str, str] | None,
    reward_range: tuple[float, float],
    sigma: float | None,
    order: str | None,
    seed: int | None,
    shuffle: int | None,
    rate: float | None,
    retire: tuple[str, ...],
    as_json: bool,
    limits: Limits,
    connection: Connection,
) -> None:
    """Publish arms from CSV, TSV, JSON, JSON Lines, .xlsx or Parquet, or retire them.

    FILE is checked whole, so a bad one publishes nothing. With - for FILE, standard input is published as it
    comes, and a repeated id updates its arm.
    """
    from stream_bandit.transport.connect import connect
    from stream_bandit_producers.feed import Feed, arm_records, as_they_come
    from stream_bandit_producers.spool import spooled

    retirements = [(_key(name, limits), None) for name in retire]
    only_retires = bool(retire) and source.file is None and source.instance is None
    with ExitStack() as stack:
        transport = stack.enter_context(closing(connect(connection)))
        records: Iterable[ArmRecord | None] = ()
        live = False
        if not only_retires:
            shuffled = _is_random(source, order, shuffle)
            if seed is not None and not shuffled:
                log.warning("--seed does not shuffle arms that keep their order: --shuffle SEED does")
            live = source.file == "-" and not shuffled
            arms = arm_records(source.arms(reward_range, sigma, limits, live=live, prior_columns=prior))
            seed = seed_or_drawn(seed if shuffle is None else shuffle) if shuffled else None
            records = as_they_come(arms) if live else stack.enter_context(spooled(arms, seed))
        elif transport.describe(topics.arms) is None:
            raise TopicMissing(topics.arms)
        topics.ensure(transport, ["arms"])
        publisher = Feed(transport, topics.arms, stop_on_signals(), rate)
        whole = publisher.publish(itertools.chain(records, retirements))
    _report(topics.arms, publisher.published, publisher.retired, as_json)
    if not whole and (retire or not live):
        raise StreamBanditError("stopped before the end")


def _is_random(source: ArmSource, order: str | None, shuffle: int | None) -> bool:
    if shuffle is not None and order == "given":
        raise InputError("give --shuffle or --order given, not both")
    return order == "random" if order else shuffle is not None or source.instance is not None


def _key(name: str, limits: Limits) -> bytes:
    from stream_bandit.wire.arms import parse_arm
    from stream_bandit.wire.base import Rejected

    try:
        return parse_arm(os.fsencode(name), None, limits)[0].encode()
    except Rejected as error:
        raise InputError(f"cannot retire {name[:60]!r}: {error}") from None


def _report(topic: str, published: int, retired: int, as_json: bool) -> None:
    if as_json:
        print_json({"topic": topic, "published": published, "retired": retired})
        return
    if published or not retired:
        click.echo(f"published {published:,} arm{'s' * (published != 1)} to {topic}")
    if retired:
        click.echo(f"sent {retired:,} retirement{'s' * (retired != 1)} to {topic} (ids are not checked)")
