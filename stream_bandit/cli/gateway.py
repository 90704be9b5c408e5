"""`stream-bandit gateway`."""

from contextlib import closing
from typing import TYPE_CHECKING

import click

from stream_bandit.cli import values
from stream_bandit.cli.options import (
    ARM_LIMITS,
    kafka_options,
    limit_options,
    log_options,
    option,
    topic_options,
)
from stream_bandit.cli.signals import stop_on_signals
from stream_bandit.limits import Limits
from stream_bandit.transport.base import Connection

if TYPE_CHECKING:
    from stream_bandit.transport.topics import Topics


def _secret(text: str) -> str:
    """A secret read from a file often ends in a line break, which a header cannot carry."""
    if not text.strip():
        raise click.BadParameter("it is empty")
    return text.strip()


@click.command()
@option("--port", type=click.IntRange(0, 65535), default=8080, help="0 picks a free port.")
@option("--host", default="127.0.0.1", help="Address to listen on, for /metrics too.")
@option("--api-key", type=_secret, metavar="KEY", help="The Bearer token that every /v1 route then needs.")
@option("--allow-anonymous", is_flag=True, help="Listen beyond loopback without --api-key.")
@option(
    "--token-secret",
    type=_secret,
    metavar="SECRET",
    help="Signs tokens. Replicas and restarts need the same one.  [default: random]",
)
@option(
    "--explore-share",
    type=values.share,
    default=1.0,
    help="Most of the traffic that may go to open orders, from 0 to 1. The rest sees the champion.",
)
@topic_options
@kafka_options
@limit_options("max_body_bytes", *ARM_LIMITS, "max_memory", "max_payload_bytes", "max_retirements")
@log_options
def gateway(
    topics: "Topics",
    connection: Connection,
    limits: Limits,
    host: str,
    port: int,
    api_key: str | None,
    allow_anonymous: bool,
    token_secret: str | None,
    explore_share: float,
) -> None:
    """Serve real traffic over HTTP: decisions out, rewards in."""
    from stream_bandit.transport.connect import connect
    from stream_bandit_producers.gateway.listener import listen
    from stream_bandit_producers.gateway.server import Gateway, GatewayOptions

    stop = stop_on_signals()
    options = GatewayOptions(token_secret, api_key, explore_share, limits)
    with (
        listen(host, port, may_be_public=allow_anonymous or api_key is not None) as listener,
        closing(connect(connection)) as transport,
    ):
        Gateway(transport, topics, options).run(listener, stop)
