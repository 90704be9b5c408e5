"""How the simulator answers. Each field is an option of `reward`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    seed: int = 0
    rate: float | None = None  # pulls a second
    per_pull: bool = False
    delay: float = 0.0  # seconds
    loss: float = 0.0
    duplicates: float = 0.0
