"""The control topic. The key NAME declares an experiment, and a null value cancels it.

Each other fact about an experiment has a key of its own, NAME/FACT, which a null value clears. So a new
declaration leaves the facts alone, two writers cannot undo each other's change to another fact, and a worker
that knows only declarations passes over them.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from stream_bandit.wire.base import FORMAT, Version

_LONGEST_MS = 10**12
MOST_DISABLED = 1000

ArmId = Annotated[str, Field(min_length=1)]


class Submission(BaseModel, strict=True):
    """`run`'s options. The keys of `settings` and `limits` are their flags, with underscores."""

    v: Version = FORMAT
    settings: dict[str, Any] = {}
    limits: dict[str, int] = {}
    arms_topic: str | None = None
    create_topics: bool = True
    replication_factor: int | None = Field(default=None, ge=1, lt=2**15)
    order_timeout_ms: int = Field(default=300_000, ge=1, le=_LONGEST_MS)
    reward_wait_ms: int = Field(default=60_000, ge=0, le=_LONGEST_MS)
    default_reward: float | None = Field(default=None, allow_inf_nan=False)


class Overrides(BaseModel, strict=True, frozen=True):
    """What an operator has laid over the policy's choices. Gateways apply it, with or without a consumer."""

    paused: bool = Field(default=False, description="Serve the best arm, and learn nothing new.")
    pinned: ArmId | None = Field(default=None, description="Serve this arm, held or not. Null ends that.")
    disabled: tuple[ArmId, ...] = Field(
        default=(), max_length=MOST_DISABLED, description="Never serve these arms."
    )


class Facts(Overrides, frozen=True):
    """The value of NAME/FACT, which gives that one field: `{"v": 1, "pinned": "a"}` under NAME/pinned."""

    v: Version = FORMAT
    #: Drawn when the name is created, so that what was signed for a deleted namesake is refused.
    id: str = ""
    #: Why a worker cannot run it.
    failure: str | None = None
    #: The topics that a delete is removing, so that one that was cut short can be finished.
    deleting: tuple[str, ...] | None = None


FACTS = tuple(name for name in Facts.model_fields if name != "v")
