"""`stream_bandit.find_best`."""

import os
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import replace
from typing import SupportsFloat

from stream_bandit.calls.failures import RETRIES
from stream_bandit.calls.pool import MOST_WORKERS, CallPool
from stream_bandit.errors import InputError, StreamBanditError
from stream_bandit.search.candidates import Candidate, Candidates
from stream_bandit.search.interrupts import Interrupts
from stream_bandit.search.options import whole
from stream_bandit.search.progress import ProgressBar
from stream_bandit.search.result import SearchResult
from stream_bandit.search.search import Call, Search

_WAIT_S = 0.1


def find_best(
    candidates: Candidates[Candidate],
    evaluate: Callable[[Candidate], SupportsFloat | Awaitable[SupportsFloat]],
    *,
    budget: int,
    memory: int | None = None,
    minimize: bool = False,
    workers: int = 1,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    retries: int = RETRIES,
    stop_at: float | None = None,
    within: float = 0.0,
    progress: bool | None = None,
) -> SearchResult[Candidate]:
    """Find the candidate whose noisy score is highest on average, with `budget` calls of `evaluate`.

    candidates: any objects, as a sequence or as a function that returns a fresh iterator over them.
    evaluate:   a plain or an async function that scores one candidate. Each call should draw fresh noise.
    memory:     the most candidates held at once. By default 128, or 8 for each worker if that is more.
    minimize:   look for the lowest score.
    workers:    the calls that run at once, in threads or as coroutines.
    checkpoint: a file. Run again with it, the search goes on where it was.
    timeout:    seconds, after which a call counts as failed, like one that raises or returns NaN.
    retries:    how often a failed call is repeated before its candidate is dropped. Failures cost no budget.
    stop_at:    stop early once this sure (0.95) that no held candidate is better, by more than `within`
                (0.05) of the best one's mean.
    progress:   whether to show a bar. By default it is shown in a terminal or a notebook.

    Ctrl-C returns the best so far. If the first calls all fail, it raises `StreamBanditError` from
    your function's own exception.
    """
    if not callable(evaluate):
        raise InputError(f"evaluate must be a function, not {type(evaluate).__name__}")
    pool: CallPool[Call[Candidate]] = CallPool(
        evaluate, whole("workers", workers, 1, MOST_WORKERS), timeout, inline=True
    )
    search = Search(
        candidates,
        budget=budget,
        memory=memory,
        minimize=minimize,
        workers=workers,
        seed=seed,
        checkpoint=checkpoint,
        retries=retries,
        stop_at=stop_at,
        within=within,
    )
    with closing(search), closing(pool):
        with closing(ProgressBar(int(budget), lambda: search.evaluations, progress)) as bar:
            interrupted = _run(search, pool, bar)
        if not interrupted:
            return search.result()
    try:
        return replace(search.result(), ended="interrupted")
    except StreamBanditError:
        raise KeyboardInterrupt from None


def _run(search: Search[Candidate], pool: CallPool[Call[Candidate]], bar: ProgressBar) -> bool:
    """True if it was interrupted."""
    with closing(Interrupts()) as interrupts:
        try:
            while not (interrupts.pending or search.done):
                while pool.free and (call := search.ask()) and not interrupts.pending:
                    interrupts.deferring = not pool.inline
                    pool.start(call, call.candidate)
                    interrupts.deferring = True
                for call, outcome in pool.collect(_WAIT_S):
                    search.tell(call, outcome)
                bar.update()
        except KeyboardInterrupt:
            return True
        return interrupts.pending
