"""`stream_bandit.Search`: the ask-and-tell form, on which `find_best` runs too."""

import os
import warnings
from typing import Any, Generic, NamedTuple

from stream_bandit.calls.failures import RETRIES, FailureWatch, cause_of, read_score
from stream_bandit.errors import InputError, StreamBanditError
from stream_bandit.search.calls import OrderCalls
from stream_bandit.search.candidates import Candidate, Candidates, CandidateStream
from stream_bandit.search.checkpoint import Checkpoint
from stream_bandit.search.options import memory_for, search_settings, whole
from stream_bandit.search.result import SearchResult
from stream_bandit.search.state import SearchState

# Failed calls cost no budget, so they need a bound of their own: this many, and this many for each score.
_FAILED_CALLS, _FAILED_PER_SCORE = 1000, 30


class Call(NamedTuple, Generic[Candidate]):
    """One evaluation of `candidate` that a search asks for."""

    number: int
    candidate: Candidate


class Search(Generic[Candidate]):
    """A search for those who run their own loop. The arguments are those of `find_best`.

        while not search.done:
            call = search.ask()
            search.tell(call, evaluate(call.candidate))

    Many calls may be out at once, and be told in any order. Use it from one thread at a time.
    """

    def __init__(
        self,
        candidates: Candidates[Candidate],
        *,
        budget: int,
        memory: int | None = None,
        minimize: bool = False,
        workers: int = 1,
        seed: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        retries: int = RETRIES,
        stop_at: float | None = None,
        within: float = 0.0,
    ) -> None:
        """`workers`, the calls that will be out at once, only sets the default of `memory`."""
        stream = CandidateStream(candidates)
        self._checkpoint = file = None if checkpoint is None else Checkpoint(checkpoint)
        if memory is None:
            memory = file.stored["memory"] if file and file.stored else memory_for(workers)
        settings = search_settings(budget, memory, minimize, seed, stop_at, within)
        self._watch: FailureWatch[Candidate] = FailureWatch(whole("retries", retries, 0), 4 * settings.memory)
        self._state = SearchState(stream, settings, file)
        self._queue = self._state.queue
        self._out: dict[int, OrderCalls[Candidate] | str] = {}  # a probe has no order, only an arm
        self._asked = 0
        self._last_error: BaseException | None = None
        self._failing = False
        if not self._queue.by_order:
            self._order()

    @property
    def done(self) -> bool:
        """Whether there is nothing more to ask or to tell."""
        if not (self._queue.by_order or self._failing):
            self._order()
        return self._failing or self._state.view.finished

    @property
    def evaluations(self) -> int:
        """The scores told so far."""
        return self._state.evaluations

    def ask(self) -> Call[Candidate] | None:
        """The next call to make. None if the search is done, or must first be told of a call that is out."""
        if self._failing or self._watch.in_doubt:
            return None if self._failing or self._out else self._send(*self._watch.next_probe())
        if not (calls := self._queue.start()):
            self._order()
            if not (calls := self._queue.start()):
                return None
        return self._send(calls, calls.candidate)

    def tell(self, call: Call[Candidate], score: Any) -> None:
        """Anything but a finite number counts as a failure."""
        if not isinstance(score := read_score(score), float):
            self.fail(call, score)
        elif isinstance(calls := self._take_back(call), str):
            self._watch.note_score(calls, call.candidate)
        else:
            self._watch.note_score(calls.order.arm.id, calls.candidate)
            self._state.score(calls, score)

    def fail(self, call: Call[Candidate], cause: BaseException | str) -> None:
        """The call gave no score. It is asked again, within `retries`, and then its candidate is dropped."""
        calls, state, watch = self._take_back(call), self._state, self._watch
        self._last_error = cause if isinstance(cause, BaseException) else RuntimeError(cause)
        state.counts["failed_calls"] += 1
        if not isinstance(calls, str):
            state.note_call((arm := calls.order.arm).id)
            if arm.slot < 0:
                self._queue.drop(calls)
            elif watch.note_failure(arm.id):
                state.drop(calls, cause if isinstance(cause, str) else cause_of(cause))
            else:
                self._queue.retry(calls)
        if watch.broken and not self._out:
            self._give_up(watch.verdict)
        elif state.counts["failed_calls"] > _FAILED_CALLS + _FAILED_PER_SCORE * state.view.pulls:
            self._give_up("nearly every call fails")

    def result(self) -> SearchResult[Candidate]:
        """The best so far. Raises `StreamBanditError` if no candidate has a score yet."""
        return self._state.result("failing" if self._failing else "running")

    def close(self) -> None:
        """Release the checkpoint's file. It is complete at any time."""
        if self._checkpoint:
            self._checkpoint.close()

    def _order(self) -> None:
        self._state.order()
        if self._state.view.finished:
            self.close()
        elif not self._queue.by_order:
            self._give_up("every candidate has failed")

    def _send(self, purpose: OrderCalls[Candidate] | str, candidate: Candidate) -> Call[Candidate]:
        self._asked += 1
        self._out[self._asked] = purpose
        return Call(self._asked, candidate)

    def _take_back(self, call: Call[Candidate]) -> OrderCalls[Candidate] | str:
        if not isinstance(call, Call) or call.number not in self._out:
            raise InputError("give what `ask` returned, and only once: this call is not out")
        return self._out.pop(call.number)

    def _give_up(self, why: str) -> None:
        if self._failing:
            return
        self._failing = True
        self.close()
        message = f"{why}. The last failure: {cause_of(self._last_error)}" if self._last_error else why
        if not self._state.finalists():
            raise StreamBanditError(message) from self._last_error
        warnings.warn(f"the search has stopped: {message}", RuntimeWarning, stacklevel=2)
