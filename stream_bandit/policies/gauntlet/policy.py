"""Gauntlet: every arm in turn stands trial against a champion that keeps its statistics."""

import math

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.policies.base import Action, Floats, Indices, NewPass, Policy, Pull, Read, Slots, Stream
from stream_bandit.policies.checks import refuse_one_slot, refuse_unused
from stream_bandit.policies.gauntlet import plan
from stream_bandit.policies.gauntlet.orders import HALF_LIFE_STEP, OrderSizes
from stream_bandit.policies.gauntlet.trial import Field, Score
from stream_bandit.policies.settings import Settings
from stream_bandit.policies.stored import stored

_FIRST = 20  # the first pass's allowance
_LAST = 0.7  # the last pass's, as a share of the remaining pulls per arm
_PAUSE = 0.5  # a pass of allowance N is followed by another at this share of K·N pulls
_SEARCH = 0.2  # the most that reading may cost, as a share of variance × remaining pulls
_RUNNER_UP = 0.15  # the second best arm's allowance between passes, as a share of the span
_FINALISTS = 6  # the challengers that have such a share


@stored(columns=lambda _: ("allowance", "arrival"))
class Gauntlet(Policy):
    """An arm is pulled until it is shown not to beat the champion by a margin, or takes its place.

    Margin and confidence follow from its *allowance*, about the most pulls that it may have, which rises
    from pass to pass: M arms held, O(log log T) passes. docs/gauntlet.md gives the whole rule.

    Columns: `allowance`, and `arrival`, which is 1 for an arm that came from the tail.
    """

    waits = False
    fades = True

    allowance: float  # of this pass
    credit: float = 0.0  # the allowance under which earlier passes tried every arm
    next_pass_at: float = 0.0  # in settled pulls, like `faded_at`
    faded_at: int = 0
    evicted_pulls: float = 0.0
    evicted_sum: float = 0.0
    evicted_loss: float = 0.0  # what their trials earned less than the champion of their day
    evicted_best: float | None = None  # a mean that one arm evicted in this pass surely has
    arrived: int = 0  # arrivals taken in since this pass began
    read_arrivals: bool = False  # whether the last read was of arrivals
    lone_pulls: float = 0.0  # the champion's, while it waited for the challengers' rewards

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        super().__init__(settings, rng)
        self._first = float(_first_allowance(settings))
        self._half_life = settings.half_life or math.inf
        self.allowance = self._first

    @classmethod
    def check(cls, settings: Settings, arm_count: int | None) -> list[str]:
        refuse_one_slot(settings)
        refuse_unused(settings, ())
        if settings.sigma is not None:
            raise InputError(
                "gauntlet needs bounded rewards: drop --sigma and give --reward-range, or use ucb-lam"
            )
        least = _first_allowance(settings) * (arm_count or 0)
        if settings.half_life and settings.half_life < least:
            return [f"--half-life is too short to compare {arm_count:,} arms well: use {least:,} or more"]
        if settings.horizon and settings.horizon < least:
            return [
                f"under --horizon {least:,}, some of the {arm_count:,} arms may never be tried: "
                "the first ones are, so they should be in random order (feed --shuffle)"
            ]
        return []

    def step(self, slots: Slots, stream: Stream) -> Action:
        if slots.champion < 0:
            self.read_arrivals = False
            return Read(slots.free)
        self._fade(slots)
        just_read = self._enrol(slots, stream)
        field = Field(slots)
        pays = self._search_pays(slots, field)
        in_pass = (not stream.pass_done or field.untried.size > 0) and (
            pays or self._first_pass_fits(slots, stream, field)
        )
        arriving = stream.arrivals > 0 and (
            pays or stream.arrivals * self._first <= _SEARCH * slots.remaining
        )
        if not just_read:
            field = self._crown(slots, field, in_pass)
        shortfall = self._judge(slots, stream, field, in_pass, arriving)
        if not in_pass and (pays or self._bereft(field)) and self._plan_pass(slots, stream, field, shortfall):
            return NewPass()
        waiting = {False: in_pass and not stream.pass_done, True: arriving}
        # One read a round is enough, unless the pass and the arrivals both wait.
        if sum(waiting.values()) > just_read and (
            read := self._read(slots, stream, field, shortfall, waiting)
        ):
            return read
        return self._pull(slots, field, shortfall)

    def finish(self, slots: Slots) -> None:
        self._crown(slots, Field(slots), in_pass=False)

    def _span(self, slots: Slots) -> float:
        """The pulls over which what is learned now will pay."""
        return min(slots.remaining if self.settings.horizon else 4.0 * slots.settled, self._half_life)

    def _contrast(self, champion: Score) -> float:
        """How far the evicted arms lay below the champion: the squared gap, in variances of one pull."""
        if not self.evicted_pulls:
            return 0.0
        return max(champion.mean - self.evicted_sum / self.evicted_pulls, 0) ** 2 / champion.variance

    def _search_pays(self, slots: Slots, field: Field) -> bool:
        """Trying more arms pays until it has cost about what a better champion could still earn."""
        if not self.settings.horizon:
            return True
        cost = self.evicted_loss + float(field.losses().sum())
        return cost <= _SEARCH * field.champion.variance * slots.remaining

    def _first_pass_fits(self, slots: Slots, stream: Stream, field: Field) -> bool:
        """Every arm gets one trial, whatever it costs, if half of the remaining pulls will do."""
        tried = stream.progress - field.untried.size / max(stream.arm_count, 1)
        return not self.credit and 2 * slots.settled * (1 - tried) <= slots.remaining * tried

    def _fade(self, slots: Slots) -> None:
        half_lives = (slots.settled - self.faded_at) / self._half_life
        if half_lives >= HALF_LIFE_STEP:
            factor = 0.5 ** min(half_lives, 8)
            slots.fade(factor)
            # A trial must end although its pulls fade, so its allowance fades with them.
            allowance = slots.column("allowance")
            np.maximum(allowance * factor, np.minimum(allowance, 1), out=allowance)
            self.evicted_pulls *= factor
            self.evicted_sum *= factor
            self.evicted_loss *= factor
        elif self.settings.half_life:
            return
        self.faded_at = slots.settled

    def _enrol(self, slots: Slots, stream: Stream) -> bool:
        """Give the arms of the last read their allowance, and say whether there were any."""
        allowance, held = slots.column("allowance"), slots.held
        if allowance[held[-1]]:
            return False
        new = held[allowance[held] == 0]
        if self.read_arrivals:
            self.arrived += new.size
            shared = min(slots.settled, self._span(slots)) / 4
            allowance[new] = max(self._first, shared / (self.arrived + stream.arrivals))
            slots.column("arrival")[new] = 1
        else:
            # The dearer a promising arm is to find, the closer a look it deserves.
            earned = math.sqrt(max(self.evicted_loss, 0)) / (8 * Score.of_champion(slots).variance)
            allowance[new] = max(self.allowance, min(earned, self.evicted_pulls / 16))
        return True

    def _crown(self, slots: Slots, field: Field, in_pass: bool) -> Field:
        winner = field.winner(
            self.allowance if in_pass else max(self.allowance, _RUNNER_UP * self._span(slots))
        )
        if winner is None:
            return field
        slots.crown(winner)
        return Field(slots)

    def _judge(self, slots: Slots, stream: Stream, field: Field, in_pass: bool, arriving: bool) -> Floats:
        """Each challenger's shortfall. Arms that were read and are not worth trying have none."""
        if in_pass or arriving:
            shortfall = field.shortfall(field.allowance, self.credit, self._caution(field.champion))
        else:
            shortfall = field.shortfall(
                np.maximum(field.allowance, self._final_allowance(slots, stream, field))
            )
        if not in_pass:
            shortfall[field.untried] = 0
        return shortfall

    def _final_allowance(self, slots: Slots, stream: Stream, field: Field) -> Floats:
        """With nothing to read, the best few share the span by rank. If all are held, each has a part."""
        span, all_held = self._span(slots), stream.pass_done and self.evicted_best is None
        # Never under 4, so that an arm whose pulls have faded is tried again.
        allowance: Floats = np.full_like(field.means, max(span / (2 * slots.held.size) if all_held else 0, 4))
        best = (-field.means).argsort(kind="stable")[:_FINALISTS]
        allowance[best] = np.maximum(allowance[best], _RUNNER_UP * span / np.arange(1, best.size + 1))
        return allowance

    def _caution(self, champion: Score) -> float:
        """While no arm stands out, care costs next to nothing, and a lone good arm may still be hidden."""
        return 1 + 3 / (2 + self.allowance * self._contrast(champion)) if self.evicted_pulls else 1

    def _bereft(self, field: Field) -> bool:
        """Whether an evicted arm is surely better than the champion, as after a retirement."""
        return (self.evicted_best or 0.0) > field.champion.at_most

    def _plan_pass(self, slots: Slots, stream: Stream, field: Field, shortfall: Floats) -> bool:
        """Whether a pass is due. If so, it is planned."""
        if self.evicted_best is None:  # every arm is held, so a pass would read nothing
            self.next_pass_at = slots.settled + min(3.0 * slots.settled, self._half_life)
            return False
        champion, bereft = field.champion, self._bereft(field)
        due_at = max(self.next_pass_at, _PAUSE * stream.arm_count * self._first)
        if slots.settled < due_at and not bereft:
            return False
        if slots.settled < due_at + min(due_at, self._half_life) and (
            stream.arrivals or shortfall[field.arrival].max(initial=0) > 0
        ):
            return False  # new arms go first, for a while
        arms = max(stream.arm_count + self.arrived + stream.arrivals, 1)
        reached = max(slots.settled / (_PAUSE * arms), self._first)
        most = _LAST * min(slots.remaining, self._half_life) / arms
        rung = None if bereft else plan.next_allowance(reached, most, self._contrast(champion))
        if rung is None and not (bereft or self.settings.half_life):
            return False
        self.credit = min(self.allowance, reached) if rung and not self.settings.half_life else 0.0
        self.allowance = rung or max(min(reached, most), self._first)
        self.next_pass_at = _PAUSE * arms * self.allowance
        if rung is None and self.settings.half_life:
            self.next_pass_at = slots.settled + max(self._half_life, arms * self.allowance)
        if bereft:
            self.evicted_loss = 0.0  # it was measured against a champion that is gone
        self.evicted_best, self.arrived = 0.0, 0
        slots.column("allowance")[slots.held] = self.allowance
        return True

    def _read(
        self, slots: Slots, stream: Stream, field: Field, shortfall: Floats, waiting: dict[bool, bool]
    ) -> Read | None:
        """Make room for the pass and the arrivals in turn. `waiting[arrivals]` says which has arms."""
        on_trial = shortfall > 0
        beaten = (field.idle & ~on_trial).nonzero()[0]
        both = all(waiting.values())
        for arrivals in (not self.read_arrivals, self.read_arrivals):
            if not waiting[arrivals]:
                continue
            trials = int(np.count_nonzero(on_trial & (field.arrival == arrivals)))
            left = stream.arrivals if arrivals else max(round((1 - stream.progress) * stream.arm_count), 1)
            wanted = min(plan.trial_places(self.settings.memory, arrivals, both) - trials, left)
            free = (slots.free + 1) // 2 if arrivals and both else slots.free
            room = min(max(wanted, free), slots.free + beaten.size)
            if arrivals:
                room = min(room, OrderSizes(self.settings, slots).most_trials - trials)
            if room > 0:
                if room > slots.free:
                    worst = field.means[beaten].argsort(kind="stable")[: room - slots.free]
                    self._evict(slots, field, beaten[worst])
                self.read_arrivals = arrivals
                return Read(room, arrivals)
        return None

    def _evict(self, slots: Slots, field: Field, places: Indices) -> None:
        pulls = field.pulls[places]
        self.evicted_pulls += float(pulls.sum())
        self.evicted_sum += float(pulls @ field.means[places])
        self.evicted_loss += float(field.losses()[places].sum())
        self.evicted_best = max(self.evicted_best or 0.0, field.proven(places))
        slots.evict(field.slots[places].tolist())

    def _pull(self, slots: Slots, field: Field, shortfall: Floats) -> Pull | None:
        sizes = OrderSizes(self.settings, slots)
        on_trial = sizes.under_way(field, shortfall > 0)
        due = (on_trial & field.idle).nonzero()[0]
        own = 0.0
        if not slots.pending[slots.champion]:
            own = sizes.for_champion(field.champion.pulls, field.pulls[on_trial], self.allowance)
            if not (own or due.size):
                own = sizes.while_alone(field.champion.pulls, self.lone_pulls)
                self.lone_pulls += own
        if due.size:
            self.lone_pulls = 0.0
        elif not own:
            return None
        counts = np.concatenate(([own], sizes.for_challengers(field, due, shortfall[due])))
        return Pull([slots.champion, *field.slots[due].tolist()], counts)


def _first_allowance(settings: Settings) -> int:
    return max(_FIRST, 4 * settings.min_order)
