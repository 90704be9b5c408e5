"""Gauntlet's plans: the allowance of the next pass, and how free slots are shared."""

import math

# From pass to pass, ln(allowance) + shift grows by this factor, which gives log log T passes.
_RISE = 1.35


def next_allowance(last: float, most: float, contrast: float) -> float | None:
    """The rung above `last`, spaced to land on `most`. None if `most` is too near to be worth a pass.

    Rungs are further apart at a high `contrast`: there a pass costs much the same at any allowance.
    """
    shift = 2 + 1.5 * math.log1p(min(contrast, 100))
    height = math.log(last) + shift
    if most == math.inf:
        return math.exp(height * _RISE - shift)
    climb = (math.log(max(most, 1)) + shift) / height
    rungs = round(math.log(climb, _RISE))
    return math.exp(height * climb ** (1 / rungs) - shift) if rungs > 0 else None


def trial_places(memory: int, arrivals: bool, both_wait: bool) -> int:
    """How many trials the pass, or the arrivals, may evict for. The other slots keep the best arms so far."""
    return max(memory // (4 if arrivals and both_wait else 2), 1)
