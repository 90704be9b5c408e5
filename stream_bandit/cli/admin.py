"""`reset` and `topics`."""

import shlex
from contextlib import closing
from typing import TYPE_CHECKING

import click

from stream_bandit.cli import options
from stream_bandit.cli.output import print_json
from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import Connection

if TYPE_CHECKING:
    from stream_bandit.transport.topics import Topics


@click.command()
@options.topic_options
@options.kafka_options
@options.log_options
def reset(topics: "Topics", connection: Connection) -> None:
    """Start NAME over: forget what was learned, keep the arms, and stop its consumer.

    If NAME is submitted, `cancel` it first: a worker would start it again with the old settings.
    """
    from stream_bandit.service import startup
    from stream_bandit.service.shared_io import SharedIO
    from stream_bandit.transport.connect import connect

    with closing(connect(connection)) as transport:
        if not {topics.arms, topics.state, topics.status} & set(transport.topics()):
            raise StreamBanditError(f"there is no experiment {topics.name}: see `stream-bandit list`")
        startup.reset(topics, SharedIO(transport))
    click.echo(f"{topics.name} was reset; its arms are kept")


@click.command()
@options.topic_options
@options.json_option
@options.kafka_options
@options.log_options
def topics(topics: "Topics", as_json: bool, connection: Connection) -> None:
    """Print the commands that create the topics of NAME. It contacts no broker."""
    from stream_bandit.transport.kafka.config import read_settings
    from stream_bandit.transport.topics import ROLES

    servers = read_settings(connection).servers
    for spec in (topics.spec(role) for role in ROLES if not (role == "arms" and topics.arms_topic)):
        replicas = topics.replication_factor
        if as_json:
            print_json(
                {
                    "name": spec.name,
                    "partitions": spec.partitions,
                    "replication_factor": replicas,
                    "config": spec.config,
                }
            )
            continue
        words = ["kafka-topics.sh", "--bootstrap-server", servers, "--create", "--topic", spec.name]
        words += ["--partitions", str(spec.partitions)] + (
            ["--replication-factor", str(replicas)] if replicas else []
        )
        words += [word for key, value in spec.config.items() for word in ("--config", f"{key}={value}")]
        click.echo(shlex.join(words))
