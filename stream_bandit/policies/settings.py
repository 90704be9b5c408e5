"""What a run is told. Each field is an option of `run` and `simulate`."""

from dataclasses import dataclass
from typing import Any

from stream_bandit.errors import InputError

ALLOCATIONS = ("ucb1", "moss", "thompson", "kl-ucb", "elimination")
# Policies count in floats, which hold every whole number up to here.
MOST_PULLS = 2**53
# So that sums of rewards stay finite.
_LARGEST = 1e100
#: Those that every release knows.
FIRST_SETTINGS = (
    *("algorithm", "memory", "horizon", "batch_growth", "min_order", "max_order", "allocation", "gap"),
    *("sigma", "passes", "half_life", "reward_range", "arm_count", "seed"),
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    algorithm: str = "gauntlet"
    memory: int = 32
    horizon: int | None = None
    batch_growth: float = 0.25
    min_order: int = 1
    max_order: int = 10**9
    allocation: str = "ucb1"
    gap: float | None = None
    sigma: float | None = None
    passes: int = 3
    half_life: int | None = None
    reward_range: tuple[float, float] = (0.0, 1.0)
    arm_count: int | None = None
    seed: int = 0
    minimize: bool = False
    stop_at: float | None = None
    within: float = 0.0
    #: `--half-life` when it is a duration.
    half_life_seconds: float | None = None
    prior_weight: float = 0.25
    holdout: float = 0.0

    @property
    def searches(self) -> bool:
        """Whether only the last champion matters. A pull is then slow and dear, and may score anything."""
        return self.algorithm == "halving"

    @property
    def bounded(self) -> bool:
        """Whether rewards must lie in `reward_range`."""
        return self.sigma is None and not self.searches

    def __post_init__(self) -> None:
        for field in ("memory", "horizon", "min_order", "max_order", "passes", "half_life", "arm_count"):
            value = getattr(self, field)
            if value is not None and not (isinstance(value, int) and 1 <= value <= MOST_PULLS):
                raise InputError(f"{flag(field)} must be a whole number from 1 to 2^53, not {value}")
        for field in ("gap", "sigma"):
            value = getattr(self, field)
            if value is not None and not 0 < value <= _LARGEST:
                raise InputError(f"{flag(field)} must be a number above 0 and at most 1e100, not {value}")
        if not 0 <= self.batch_growth <= 100:
            raise InputError(f"--batch-growth must be from 0 to 100, not {self.batch_growth}")
        if self.min_order > self.max_order:
            raise InputError(f"--min-order {self.min_order} is above --max-order {self.max_order}")
        if self.allocation not in ALLOCATIONS:
            raise InputError(f"--allocation must be one of {', '.join(ALLOCATIONS)}, not {self.allocation!r}")
        low, high = self.reward_range
        if not -_LARGEST <= low < high <= _LARGEST:
            raise InputError(f"--reward-range needs LOW below HIGH, within ±1e100, not {low:g},{high:g}")
        if self.sigma is not None and (low, high) != (0, 1):
            raise InputError("--sigma lifts the reward range: drop --reward-range")
        if self.seed < 0:
            raise InputError(f"--seed must not be negative, not {self.seed}")
        if self.stop_at is not None and not 0.5 <= self.stop_at < 1:
            raise InputError(f"--stop-at must be at least 0.5 and under 1, such as 0.95, not {self.stop_at}")
        if not 0 <= self.within < 1:
            raise InputError(
                f"--within must be at least 0 and under 1, such as 0.05 or 5%, not {self.within}"
            )
        if self.half_life_seconds is not None and not 0 < self.half_life_seconds <= _LARGEST:
            raise InputError(f"--half-life must be a time above 0, not {self.half_life_seconds}")
        if not 0 <= self.holdout <= 0.5:
            raise InputError(f"--holdout must be from 0 to 0.5, such as 0.05 or 5%, not {self.holdout}")
        if not 0 <= self.prior_weight <= 1:
            raise InputError(f"--prior-weight must be from 0 to 1, not {self.prior_weight}")
        if self.within and self.stop_at is None:
            raise InputError("--within says when --stop-at may stop: give that too, such as --stop-at 0.95")


def default_memory(algorithm: str) -> int:
    """M where none is given. Arms on trial under splits wait for their rewards, so many are held at once."""
    return {"split": 1000, "halving": 128}.get(algorithm, Settings.memory)


def stored_settings(settings: Settings) -> dict[str, Any]:
    """For snapshots and control records. Readers refuse unknown names, so later ones go only if set."""
    given = vars(settings).items()
    return {
        name: value for name, value in given if name in FIRST_SETTINGS or value != getattr(Settings, name)
    }


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")
