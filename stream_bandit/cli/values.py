"""How option values are written."""

import math
import re
from typing import Any

import click

from stream_bandit.durations import seconds_in


def duration(text: Any) -> float:
    """Seconds, from `500ms`, `30s`, `10m`, `2h`, `1d` or a bare number."""
    if (seconds := seconds_in(str(text))) is None:
        raise click.BadParameter(f"{text!r} is not a duration such as 500ms, 30s or 10m (at most 3650d)")
    return seconds


def count(text: Any) -> int:
    """A whole number from 1 up, also as `1e6`, `10^6` or `1_000_000`."""
    try:
        value = float(re.sub(r"^10\^", "1e", str(text).strip()))
    except ValueError:
        value = math.nan
    if not (value.is_integer() and 1 <= value <= 2**53):
        raise click.BadParameter(f"{text!r} is not a whole number from 1 to 2^53, such as 1000000 or 1e6")
    return int(value)


def number(text: Any) -> float:
    """A finite number: `float` alone would let NaN through every later comparison."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise click.BadParameter(f"{text!r} is not a finite number")
    return value


def positive(text: Any) -> float:
    if (value := number(text)) <= 0:
        raise click.BadParameter(f"{text!r} is not above 0")
    return value


def share(text: Any) -> float:
    if not 0 <= (value := number(text)) <= 1:
        raise click.BadParameter(f"{text!r} is not from 0 to 1")
    return value


def percentage(text: Any) -> float:
    """Written as 0.05 or as 5%."""
    written = str(text).strip()
    return number(written[:-1]) / 100 if written.endswith("%") else number(text)


def low_high(text: Any) -> tuple[float, float]:
    ends = [number(end) for end in (text.split(",") if isinstance(text, str) else text)]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise click.BadParameter(f"{text!r} is not LOW,HIGH with LOW below HIGH, such as 0,1")
    return ends[0], ends[1]
