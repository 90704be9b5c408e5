"""What one check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A fault keeps the experiment from working. A warning is a risk, or concerns only some commands."""

    level: Literal["ok", "skipped", "warning", "fault"]
    text: str
    remedy: str | None = None
