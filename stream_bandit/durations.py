"""How a length of time is written, in options and in requests."""

import re

_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "": 1}
_LONGEST_S = 3650 * 86400


def seconds_in(text: str) -> float | None:
    """Of `500ms`, `30s`, `10m`, `2h`, `1d` or a bare number, up to 3650d. None for anything else."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(ms|s|m|h|d|)", text.strip().lower())
    return seconds if found and (seconds := float(found[1]) * _UNITS_S[found[2]]) <= _LONGEST_S else None
