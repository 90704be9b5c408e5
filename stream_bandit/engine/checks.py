"""Refusing settings that cannot work, before any pull."""

from dataclasses import fields

from stream_bandit.errors import InputError, start_over
from stream_bandit.limits import Limits
from stream_bandit.policies.base import Policy, Resizable
from stream_bandit.policies.settings import Settings, flag
from stream_bandit.policies.traffic import TrafficPolicy

# These may change on a restart. The seed is then unused: the saved random state carries on.
_ADJUSTABLE = {"batch_growth", "min_order", "max_order", "half_life", "arm_count", "seed"}
_ADJUSTABLE |= {"half_life_seconds", "prior_weight", "holdout"}
# Ignoring one of these would mislead, so every policy that does not name it in `uses` refuses it.
_HONOURED_BY = {"minimize": "halving", "stop_at": "split or halving", "holdout": "split"}


def check_settings(policy: type[Policy], settings: Settings, limits: Limits) -> list[str]:
    """What can be judged without knowing K. Returns warnings."""
    if settings.memory > limits.max_memory:
        raise InputError(limits.exceeded("max_memory", f"--memory is {settings.memory:,}"))
    if policy.needs_horizon and settings.horizon is None:
        raise InputError(
            f"{settings.algorithm} plans for a fixed number of pulls: give --horizon, "
            "or use gauntlet or ucb-lam, which need none"
        )
    if settings.half_life is not None and not policy.fades:
        raise InputError(f"{settings.algorithm} cannot use --half-life: drop it, or use gauntlet")
    if settings.half_life_seconds is not None and not (policy.fades and issubclass(policy, TrafficPolicy)):
        raise InputError(
            f"{settings.algorithm} has no clock, so --half-life cannot be a duration: "
            "use split, or give gauntlet a number of pulls"
        )
    for name, readers in _HONOURED_BY.items():
        if getattr(settings, name) != getattr(Settings, name) and name not in getattr(policy, "uses", ()):
            raise InputError(f"{settings.algorithm} cannot use {flag(name)}: drop it, or use {readers}")
    return list(policy.check(settings, None) or ())


def check_restart(policy: type[Policy], saved: Settings, given: Settings, name: str) -> None:
    """Settings that shape the state cannot change. A horizon may grow, unless the policy planned for it."""
    grown = saved.horizon and given.horizon and given.horizon > saved.horizon and not policy.needs_horizon
    for setting in (field.name for field in fields(Settings) if field.name not in _ADJUSTABLE):
        was, now = getattr(saved, setting), getattr(given, setting)
        resized = setting == "memory" and issubclass(policy, Resizable)
        restaked = setting in ("stop_at", "within") and issubclass(policy, TrafficPolicy)
        if was != now and not (resized or restaked or (setting == "horizon" and grown)):
            raise InputError(
                f"{name} was started with {_written(setting, was)} and cannot go on with "
                f"{_written(setting, now)}. Give the same setting, or {start_over(name)}."
            )


def _written(setting: str, value: object) -> str:
    if isinstance(value, tuple):
        value = ",".join(f"{end:g}" for end in value)
    if value is True:
        return flag(setting)
    return f"no {flag(setting)}" if value is None or value is False else f"{flag(setting)} {value}"
