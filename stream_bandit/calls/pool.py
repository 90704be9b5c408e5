"""Running several calls of a plain or an async function at once."""

import asyncio
import inspect
import math
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from numbers import Real
from queue import Empty, SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar

from stream_bandit.errors import InputError, StreamBanditError

MOST_WORKERS = 4096
# Python cannot end a thread, so a plain function that hangs keeps one for good.
_MOST_HUNG = 1000

Tag = TypeVar("Tag")


class Raised(NamedTuple):
    """In place of what a call would have returned."""

    error: BaseException


class CallPool(Generic[Tag]):
    """Its threads are daemons, unlike those of `concurrent.futures`, so a hung call cannot block the exit."""

    def __init__(
        self,
        function: Callable[[Any], object],
        workers: int,
        timeout_s: float | None,
        *,
        inline: bool = False,
    ) -> None:
        """With `inline`, one worker that has no timeout is the caller's own thread."""
        if not 1 <= workers <= MOST_WORKERS:
            raise InputError(f"from 1 to {MOST_WORKERS:,} calls can run at once, not {workers:,}")
        if timeout_s is not None and not (isinstance(timeout_s, Real) and timeout_s > 0):
            raise InputError(f"the timeout must be a number of seconds above 0, not {timeout_s!r}")
        self._function, self._workers, self._timeout_s = function, workers, timeout_s or math.inf
        self.inline = inline and workers == 1 and timeout_s is None
        self._jobs: SimpleQueue[tuple[int, object] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[tuple[int, object]] = SimpleQueue()
        self._running: dict[int, tuple[Tag, float]] = {}  # with their deadlines, oldest first
        self._awaited: dict[int, Future[object]] = {}
        self._started = self._returned = self._threads = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_lock, self._closed = threading.Lock(), Future[None]()

    @property
    def free(self) -> int:
        return self._workers - len(self._running)

    @property
    def running(self) -> list[Tag]:
        return [tag for tag, _ in self._running.values()]

    def start(self, tag: Tag, argument: object) -> None:
        self._started += 1
        self._running[self._started] = (tag, time.monotonic() + self._timeout_s)
        if self.inline:
            self._outcomes.put((self._started, self._call(self._started, argument)))
            return
        if self._started - self._returned > self._threads:
            if self._threads >= self._workers + _MOST_HUNG:
                raise StreamBanditError(f"{_MOST_HUNG:,} calls hang: give the function a timeout of its own")
            self._threads += 1
            threading.Thread(target=self._work, name="call", daemon=True).start()
        self._jobs.put((self._started, argument))

    def collect(self, wait_s: float) -> list[tuple[Tag, object]]:
        """What the calls that ended have returned, or `Raised`. Waits up to `wait_s` for the first."""
        ended = []
        if self._running and not self.inline:
            wait_s = min(wait_s, next(iter(self._running.values()))[1] - time.monotonic())
        with suppress(Empty):
            while True:
                number, outcome = self._outcomes.get(timeout=max(wait_s, 0))
                self._returned += 1
                if isinstance(outcome, Raised) and not isinstance(outcome.error, Exception):
                    raise outcome.error
                if call := self._running.pop(number, None):
                    ended.append((call[0], outcome))
                if self._outcomes.empty():
                    break
        return ended if self._timeout_s == math.inf else ended + self._time_out()

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._closed.set_result(None)

    def _time_out(self) -> list[tuple[Tag, object]]:
        now = time.monotonic()
        late = [number for number, (_, deadline) in self._running.items() if deadline <= now]
        for awaited in filter(None, map(self._awaited.get, late)):
            awaited.cancel()
        cause = f"it took longer than the timeout of {self._timeout_s:g} s"
        return [(self._running.pop(number)[0], Raised(TimeoutError(cause))) for number in late]

    def _work(self) -> None:
        while job := self._jobs.get():
            self._outcomes.put((job[0], self._call(*job)))
            del job  # or an idle thread would keep its last candidate alive

    def _call(self, number: int, argument: object) -> object:
        try:
            returned = self._function(argument)
            if type(returned) is float or not inspect.isawaitable(returned):
                return returned
            self._awaited[number] = asyncio.run_coroutine_threadsafe(_caught(returned), self._event_loop())
            return self._awaited[number].result()
        except BaseException as error:
            return Raised(error)
        finally:
            self._awaited.pop(number, None)

    def _event_loop(self) -> asyncio.AbstractEventLoop:
        """One for all calls, so they can share a client. It has a thread, since a notebook's runs a loop."""
        with self._loop_lock:
            if self._loop is None:
                ready: Future[asyncio.AbstractEventLoop] = Future()
                threading.Thread(target=asyncio.run, args=[self._keep_loop(ready)], daemon=True).start()
                self._loop = ready.result()
            return self._loop

    async def _keep_loop(self, ready: Future[asyncio.AbstractEventLoop]) -> None:
        ready.set_result(asyncio.get_running_loop())
        await asyncio.wrap_future(self._closed)


async def _caught(returned: Awaitable[object]) -> object:
    try:
        return await returned
    except (KeyboardInterrupt, SystemExit) as error:  # these would end the loop
        return Raised(error)
