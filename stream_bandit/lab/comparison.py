"""Several algorithms on the same arms, arm orders and seeds."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from stream_bandit.catalogue.rewards import Distribution
from stream_bandit.engine.checks import check_settings
from stream_bandit.engine.engine import Engine
from stream_bandit.errors import InputError
from stream_bandit.lab.cores import spread
from stream_bandit.lab.driver import Run, ScoringDriver
from stream_bandit.lab.results import Result, summarise
from stream_bandit.lab.timing import Timing, run_timed
from stream_bandit.limits import Limits
from stream_bandit.policies.base import Indices, Policy
from stream_bandit.policies.checks import SPECIAL_OPTIONS
from stream_bandit.policies.registry import ALGORITHMS, load_policy
from stream_bandit.policies.settings import Settings

Algorithm = str | type[Policy]
ArmOrder = Literal["random", "given", "ascending"]

# Every run's figures are kept until the end: with curves, about 3 kB a run.
MOST_RUNS = 100_000
_MARKS = 100


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the lab is told besides the policy's settings. Each field is an option of `simulate`."""

    runs: int = 20
    order: ArmOrder = "random"
    traffic: float | None = None
    delay: float = 0.0
    curves: bool = False
    jobs: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.runs, int) and 1 <= self.runs <= MOST_RUNS):
            raise InputError(f"--runs must be a whole number from 1 to {MOST_RUNS:,}, not {self.runs}")
        if self.jobs is not None and not (isinstance(self.jobs, int) and 1 <= self.jobs <= 1024):
            raise InputError(f"--jobs must be a whole number from 1 to 1,024, not {self.jobs}")
        if self.order not in get_args(ArmOrder):
            raise InputError(f"--order must be one of {', '.join(get_args(ArmOrder))}, not {self.order!r}")
        if not 0 <= self.delay < math.inf:
            raise InputError(f"--delay must be a time from 0 up, not {self.delay}")
        if self.traffic is None and self.delay:
            raise InputError("--delay needs --traffic, the views a second")
        if self.traffic is not None and not 1e-9 <= self.traffic <= 1e15:
            raise InputError(f"--traffic must be from 1e-9 to 1e15 views a second, not {self.traffic}")


class Comparison:
    """Making one refuses all that cannot work, before any pull. `settings.algorithm` is not used."""

    def __init__(
        self,
        arms: Sequence[Distribution],
        algorithms: Sequence[Algorithm],
        settings: Settings,
        plan: Plan,
        limits: Limits | None = None,
    ) -> None:
        if not arms or not algorithms:
            raise InputError("give at least one arm and one algorithm")
        if settings.horizon is None:
            raise InputError("a simulation has to end: give --horizon, such as --horizon 1e6")
        self._arms, self._plan = arms, plan
        self._means = np.array([arm.mean for arm in arms])
        self._marks = _marks(settings.horizon) if plan.curves else []
        self._limits = limits or Limits()
        #: Each algorithm's class, with the settings that it runs under.
        self.entries = _entries(algorithms, replace(settings, arm_count=len(arms)))
        self.warnings = [warning for entry in self.entries for warning in self._check(*entry)]
        self.run_count = len(self.entries) * plan.runs

    def run(self, after_each_run: Callable[[], object] = lambda: None) -> list[Result]:
        outcomes = []
        with spread(self._one_run, self.run_count, self._plan.jobs) as finished:
            for outcome in finished:
                outcomes.append(outcome)
                after_each_run()
        return [
            summarise(settings, len(self._arms), self._marks, outcomes[place :: len(self.entries)])
            for place, (_, settings) in enumerate(self.entries)
        ]

    def _check(self, policy: type[Policy], settings: Settings) -> list[str]:
        if inspect.isabstract(policy):
            raise InputError(f"{settings.algorithm} has no `step` method")
        found = check_settings(policy, settings, self._limits_of(policy))
        found += policy.check(settings, len(self._arms)) or []
        return [f"{settings.algorithm}: {warning}" for warning in dict.fromkeys(found)]

    def _limits_of(self, policy: type[Policy]) -> Limits:
        return replace(self._limits, max_memory=len(self._arms)) if policy.holds_all else self._limits

    def _one_run(self, index: int) -> tuple[Run, Timing | None]:
        # Algorithms take turns, so that a progress bar moves evenly and a faulty policy shows at once.
        run, place = divmod(index, len(self.entries))
        policy, settings = self.entries[place]
        for_order, for_rewards, for_policy = np.random.SeedSequence(settings.seed, spawn_key=(run,)).spawn(3)
        order = self._arm_order(np.random.default_rng(for_order))
        arms, rng = [self._arms[arm] for arm in order.tolist()], np.random.default_rng(for_rewards)
        settings = replace(settings, seed=int(for_policy.generate_state(1, np.uint64)[0]))
        driver = ScoringDriver(
            Engine(settings, self._limits_of(policy), policy),
            self._means[order],
            lambda arm, count: arms[arm].total(rng, count),
            self._marks,
        )
        if self._plan.traffic is None:
            return driver.run(), None
        timing = run_timed(driver, self._plan.traffic, self._plan.delay)
        return driver.result(), timing

    def _arm_order(self, rng: np.random.Generator) -> Indices:
        if self._plan.order == "random":
            return rng.permutation(len(self._arms))
        if self._plan.order == "ascending":
            return np.argsort(self._means, kind="stable")
        return np.arange(len(self._arms))


def _entries(algorithms: Sequence[Algorithm], settings: Settings) -> list[tuple[type[Policy], Settings]]:
    """An option goes to the algorithms that read it. If none does, it stays for them to refuse."""
    named = [_named(algorithm) for algorithm in dict.fromkeys(algorithms)]
    read_by_some = set().union(*(_options_read(*pair) for pair in named))
    entries = []
    for name, policy in named:
        changes = {field: getattr(Settings, field) for field in read_by_some - _options_read(name, policy)}
        if policy.holds_all:
            changes["memory"] = settings.arm_count
        entries.append((policy, replace(settings, algorithm=name, **changes)))
    return entries


def _options_read(name: str, policy: type[Policy]) -> set[str]:
    """Of those that only some algorithms read. A user's own policy may read any."""
    special = getattr(policy, "uses", () if name in ALGORITHMS else SPECIAL_OPTIONS)
    return {*special, "half_life"} if policy.fades else {*special}


def _named(algorithm: Algorithm) -> tuple[str, type[Policy]]:
    if isinstance(algorithm, str):
        return algorithm, load_policy(algorithm)
    if not (isinstance(algorithm, type) and issubclass(algorithm, Policy)):
        raise InputError(f"{algorithm!r} is neither a name nor a subclass of stream_bandit.Policy")
    return algorithm.__name__, algorithm


def _marks(horizon: int) -> list[int]:
    """Even on a logarithmic axis and on a linear one alike."""
    both = np.concatenate([np.geomspace(1, horizon, _MARKS), np.linspace(0, horizon, _MARKS + 1)])
    return sorted({min(max(1, round(mark)), horizon) for mark in both.tolist()} | {horizon})
