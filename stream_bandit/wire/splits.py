"""A split on NAME.pulls: a round with no orders, so that producers which only know orders pass over it."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt
from pydantic_core import to_json

from stream_bandit.wire.base import FORMAT, RECORD_BYTES

#: Splits keep to one partition, so that every replica meets them in one order.
SPLIT_PARTITION = 0


class ArmShare(BaseModel, strict=True):
    arm: str
    share: float = Field(ge=0, le=1)
    #: None once the arm has left. It keeps its place, and must not be served.
    payload: dict[str, Any] | None


class SplitPart(BaseModel, strict=True):
    """A split takes effect once all its parts are read. An arm's *place* is its index over all of them."""

    id: str
    run: str
    epoch: int
    serial: int
    part: NonNegativeInt = 0
    parts: PositiveInt = 1
    explore_ms: NonNegativeInt
    #: The fraction of views that are learned from.
    learn: float = Field(1.0, ge=0, le=1)
    #: The fraction of views that are drawn evenly from all of `arms`.
    holdout: float = Field(0.0, ge=0, le=1)
    arms: list[ArmShare]


def encode_split(head: Mapping[str, object], arms: Iterable[tuple[str, float, bytes | None]]) -> list[bytes]:
    """Records for (arm, share, payload). `head` has the fields that all parts share."""
    parts: list[list[bytes]] = [[]]
    size = 0
    for arm, share, payload in arms:
        entry = b'{"arm":%b,"share":%r,"payload":%b}' % (to_json(arm), share, payload or b"null")
        if parts[-1] and size + len(entry) > RECORD_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(entry)
        size += len(entry) + 1
    frame = b'{"v":%d,"expires_at":0,"orders":[],"split":%b,"arms":[%b]}}'
    return [
        frame % (FORMAT, to_json({**head, "part": index, "parts": len(parts)})[:-1], b",".join(entries))
        for index, entries in enumerate(parts)
    ]
