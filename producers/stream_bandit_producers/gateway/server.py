"""Starting and stopping a gateway."""

import logging
import random
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from stream_bandit.errors import StreamBanditError
from stream_bandit.limits import Limits
from stream_bandit.transport.base import Transport
from stream_bandit.transport.topics import Topics
from stream_bandit_producers.gateway.app import Routes, create_app
from stream_bandit_producers.gateway.desk import Desk
from stream_bandit_producers.gateway.guard import Guard
from stream_bandit_producers.gateway.health import Health, repeat
from stream_bandit_producers.gateway.listener import http_server
from stream_bandit_producers.gateway.metrics import Metrics
from stream_bandit_producers.gateway.orders import OrderReader
from stream_bandit_producers.gateway.tokens import Tokens
from stream_bandit_producers.gateway.watcher import Watcher
from stream_bandit_producers.gateway.writers import RewardWriter, ServedWriter

log = logging.getLogger(__name__)

_CATCH_UP_S = 5.0
_STOP_S = 3.0


@dataclass(frozen=True)
class Settings:
    token_secret: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    explore_share: float = 1.0
    limits: Limits = field(default_factory=Limits)


class Gateway:
    def __init__(self, transport: Transport, topics: Topics, settings: Settings) -> None:
        self._transport, self._topics, self._settings = transport, topics, settings
        self._desk = Desk(settings.limits, settings.explore_share, random.random)
        self._health = Health()
        self._metrics = Metrics(topics.name, self.state, self._desk.book.__len__)
        self._rewards = RewardWriter(transport, topics.rewards)
        self._halt = threading.Event()
        self._failures: list[BaseException] = []

    def state(self) -> str:
        if not self._health.reachable():
            return "broker_unreachable"
        if not self._health.caught_up.is_set():
            return "starting"
        return "serving" if self._desk.has_arm() else "waiting_for_arms"

    def run(self, listener: socket.socket, stop: threading.Event) -> None:
        """Serve until `stop` is set."""
        self._topics.ensure(self._transport, ("arms", "pulls", "rewards", "status"))
        with self._following(), self._serving(listener):
            state = "serving"
            while not stop.wait(0.2) and not self._failures:
                state, before = self.state(), state
                if state != before:
                    _log_state(state)
        if self._failures:
            raise self._failures[0]

    @contextmanager
    def _following(self) -> Iterator[None]:
        self._health.heard()
        jobs = (self._watch, self._read_orders, self._write_served, self._write_rewards)
        threads = [self._start(job) for job in jobs]
        try:
            self._health.caught_up.wait(_CATCH_UP_S)  # spares early callers a 503, unless the topic is huge
            yield
        finally:
            self._halt.set()
            deadline = time.monotonic() + _STOP_S
            for thread in threads:
                thread.join(max(0.0, deadline - time.monotonic()))

    @contextmanager
    def _serving(self, listener: socket.socket) -> Iterator[None]:
        settings, name = self._settings, self._topics.name
        tokens = Tokens(_secret(settings.token_secret), name)
        routes = Routes(name, self._desk, self._health, tokens, self._rewards, self._metrics)
        app = create_app(routes, needs_key=settings.api_key is not None)
        server = http_server(Guard(app, settings.api_key, settings.limits, self._metrics))
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        thread = self._start(lambda: server.run([listener]))
        log.info("serving decisions on %s/v1/decide, described at %s/docs", url, url)
        log.info("serving metrics on %s/metrics", url)
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

    def _start(self, job: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                job()
            except BaseException as error:  # a gateway that lacks a thread must not look healthy
                if not self._halt.is_set():
                    self._failures.append(error)

        thread = threading.Thread(target=run, name="gateway", daemon=True)
        thread.start()
        return thread

    def _watch(self) -> None:
        watcher = Watcher(self._transport, self._topics, self._settings.limits, self._desk, self._health)
        repeat(watcher.step, self._halt)
        watcher.close()

    def _read_orders(self) -> None:
        member = self._transport.member(f"{self._topics.name}.gateway", self._topics.pulls)
        orders = OrderReader(
            member, self._desk, self._health, lambda: self._transport.spans(self._topics.pulls)
        )
        repeat(orders.step, self._halt)
        orders.close()

    def _write_served(self) -> None:
        writer = ServedWriter(self._transport, self._topics.rewards, self._desk, self._health, self._halt)
        repeat(writer.step, self._halt)
        with suppress(StreamBanditError):
            writer.flush()

    def _write_rewards(self) -> None:
        repeat(self._rewards.step, self._halt)


def _secret(given: str | None) -> str:
    if given is None:
        log.warning(
            "no --token-secret, so a random one is used: other replicas, and this one after a restart, "
            "will refuse its tokens. Give them all the same secret."
        )
    elif len(given) < 16:
        log.warning("a --token-secret this short can be guessed from one token: use `openssl rand -hex 16`")
    return given or secrets.token_hex()


def _log_state(state: str) -> None:
    if state == "broker_unreachable":
        log.warning("broker_unreachable: serving the last champion, and refusing rewards")
    else:
        log.info("%s", state.replace("_", " "))
