"""Results go to standard output."""

import json
from collections.abc import Mapping

import click


def print_json(record: Mapping[str, object]) -> None:
    click.echo(json.dumps(record, allow_nan=False))
