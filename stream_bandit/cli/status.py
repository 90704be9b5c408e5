"""`status` and `list`: what the status topics say."""

import time
from contextlib import closing
from typing import TYPE_CHECKING

import click

from stream_bandit.cli import options
from stream_bandit.cli.output import print_json
from stream_bandit.errors import StreamBanditError
from stream_bandit.terminal import printable
from stream_bandit.transport.base import Connection, TopicMissing

if TYPE_CHECKING:
    from stream_bandit.transport.topics import Topics
    from stream_bandit.wire.status import Status

# A live consumer writes at least every 10 seconds.
_SILENT_S = 30
_PAYLOAD_CHARACTERS = 200


def print_status(status: "Status", as_json: bool, fields: set[str] | None = None) -> None:
    """`fields` limits the JSON form."""
    if as_json:
        print_json(status.model_dump(mode="json", include=fields))
        return
    for label, text in _lines(status):
        click.echo(f"{label:<12}{printable(text)}")


def _lines(status: "Status") -> list[tuple[str, str]]:
    from pydantic_core import to_json

    lines = [("state", _state(status))]
    if status.algorithm is None:
        return lines
    if status.champion is not None:
        payload = to_json(status.champion_payload).decode()
        standing = _standing(
            status.champion, status.champion_mean, status.champion_interval, status.champion_pulls
        )
        lines += [
            ("champion", standing),
            ("payload", payload[:_PAYLOAD_CHARACTERS] + "…" * (len(payload) > _PAYLOAD_CHARACTERS)),
        ]
    lines += [
        ("" if rank else "runners-up", _standing(each.arm, each.mean, each.interval, each.pulls))
        for rank, each in enumerate(status.runners_up)
    ]
    ends = ""
    if status.running and status.pass_ends_at is not None:
        ends = f", ends in about {_spoken(status.pass_ends_at - status.updated_at)}"
    horizon = f" of {status.horizon:,}" if status.horizon else ""
    regret = "" if status.estimated_regret is None else f", estimated regret {status.estimated_regret:,.1f}"
    return [
        *lines,
        ("algorithm", status.algorithm),
        ("arms held", f"{status.arms_held:,} of {status.memory:,} (peak {status.peak_arms_held:,})"),
        ("pass", f"{status.passes}, {status.pass_progress:.0%} read{ends}"),
        ("pulls", f"{status.pulls:,}{horizon} in {status.rounds:,} rounds"),
        ("reward", f"{status.total_reward:,.1f}{regret}"),
        *(("warning", warning) for warning in status.warnings),
    ]


def _state(status: "Status") -> str:
    silent_ms = time.time() * 1000 - status.updated_at
    if status.algorithm is None:
        return "reset, not started again"
    if status.state != "finished" and not status.running:
        return "stopped"
    if status.running and silent_ms > _SILENT_S * 1000:
        return f"{status.state}, but no word from the consumer for {_spoken(silent_ms)}"
    return status.state


def _standing(arm: str, mean: float | None, interval: tuple[float, float] | None, pulls: int) -> str:
    if mean is None or interval is None:
        return f"{arm}  not pulled yet"
    return f"{arm}  mean {mean:.4g} (95%: {interval[0]:.4g} to {interval[1]:.4g}) from {pulls:,} pulls"


def _spoken(ms: float) -> str:
    size, unit = next(
        (pair for pair in ((864e5, "d"), (36e5, "h"), (6e4, "m")) if ms >= 2 * pair[0]), (1e3, "s")
    )
    return f"{ms / size:,.0f}{unit}"


@click.command()
@options.topic_options
@options.json_option
@options.kafka_options
@options.log_options
def status(topics: "Topics", as_json: bool, connection: Connection) -> None:
    """Show the champion of NAME, its runners-up, and how far the run has come."""
    from stream_bandit.transport.connect import connect
    from stream_bandit.transport.scan import Scanner
    from stream_bandit.transport.status import read_status

    with closing(connect(connection)) as transport:
        try:
            found = read_status(transport, Scanner(transport), topics.status)
        except TopicMissing:
            found = None
    if found is None:
        raise StreamBanditError(
            f"{topics.name} has no status yet: start it with `stream-bandit run {topics.name}` "
            "(or, if it is submitted, a `worker`), or see `stream-bandit list`"
        )
    print_status(found, as_json)


@click.command("list")
@options.json_option
@options.kafka_options
@options.log_options
def list_experiments(as_json: bool, connection: Connection) -> None:
    """List the experiments on the cluster."""
    from stream_bandit.transport.connect import connect
    from stream_bandit.transport.scan import Scanner
    from stream_bandit.transport.status import read_status
    from stream_bandit.wire.status import Summary

    rows = [("NAME", "STATE", "ALGORITHM", "PASS", "PULLS", "CHAMPION")]
    with closing(connect(connection)) as transport:
        topics, scanner = set(transport.topics()), Scanner(transport)
        for name in sorted(
            {topic.rpartition(".")[0] for topic in topics if topic.endswith((".arms", ".state"))}
        ):
            ran = {f"{name}.state", f"{name}.status"} <= topics
            if not ran and f"{name}.arms" not in topics:
                continue
            found = read_status(transport, scanner, f"{name}.status") if ran else None
            result = found or Summary()
            if as_json:
                fields = result.model_dump(mode="json", include=set(Summary.model_fields))
                print_json(
                    {
                        "name": name,
                        "state": found and found.state,
                        "running": bool(found and found.running),
                        **fields,
                    }
                )
            state = _state(found) if found else "not started"
            rows.append(
                (
                    name,
                    state,
                    result.algorithm or "",
                    str(result.passes),
                    f"{result.pulls:,}",
                    result.champion or "",
                )
            )
    if not as_json:
        widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
        for row in rows:
            click.echo(printable("  ".join(map(str.ljust, row, widths)).rstrip()))
