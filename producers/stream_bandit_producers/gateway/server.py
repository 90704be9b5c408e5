"""Starting and stopping a gateway."""

import logging
import random
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

from stream_bandit.errors import StreamBanditError
from stream_bandit.limits import Limits
from stream_bandit.transport.base import Transport
from stream_bandit.transport.follow import Follower
from stream_bandit.transport.outage import Outage
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.base import Rejected
from stream_bandit_producers.gateway.app import Routes, create_app
from stream_bandit_producers.gateway.checks import RequestChecks
from stream_bandit_producers.gateway.decider import Decider
from stream_bandit_producers.gateway.following import ExperimentReader
from stream_bandit_producers.gateway.health import BrokerHealth
from stream_bandit_producers.gateway.listener import http_server
from stream_bandit_producers.gateway.metrics import GatewayMetrics
from stream_bandit_producers.gateway.tokens import Tokens
from stream_bandit_producers.gateway.writers import RewardWriter, ServedWriter
from stream_bandit_producers.share import OrderShare
from stream_bandit_producers.skipped import SkippedRecords

log = logging.getLogger(__name__)

_CATCH_UP_S = 5.0
_STOP_S = 3.0
_POLL_S = 0.2
_CHECK_S = 1.0
_REST_S = 0.03  # or every reward of every replica would cost each of them a fetch


@dataclass(frozen=True)
class GatewayOptions:
    token_secret: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    explore_share: float = 1.0
    limits: Limits = field(default_factory=Limits)


class Gateway:
    def __init__(self, transport: Transport, topics: Topics, options: GatewayOptions) -> None:
        self._transport, self._topics, self._options = transport, topics, options
        self._decider = Decider(options.limits, options.explore_share, random.random)
        self._health = BrokerHealth()
        self._metrics = GatewayMetrics(topics.name, self.state, self._decider.pulls.by_id.__len__)
        self._rewards = RewardWriter(transport, topics.rewards)
        self._halt = threading.Event()
        self._failures: list[BaseException] = []

    def state(self) -> str:
        if not self._health.reachable():
            return "broker_unreachable"
        if not self._decider.ready.is_set():
            return "starting"
        return "serving" if self._decider.has_arm() else "waiting_for_arms"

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
        jobs = (self._follow, self._read_orders, self._write_served, self._write_rewards)
        threads = [self._start(job) for job in jobs]
        try:
            self._decider.ready.wait(_CATCH_UP_S)  # spares early callers a 503, unless the topic is huge
            yield
        finally:
            self._halt.set()
            deadline = time.monotonic() + _STOP_S
            for thread in threads:
                thread.join(max(0.0, deadline - time.monotonic()))

    @contextmanager
    def _serving(self, listener: socket.socket) -> Iterator[None]:
        options, name = self._options, self._topics.name
        tokens = Tokens(_secret(options.token_secret), name)
        routes = Routes(name, self._decider, self._health, tokens, self._rewards, self._metrics)
        app = create_app(routes, needs_key=options.api_key is not None)
        server = http_server(RequestChecks(app, options.api_key, options.limits, self._metrics))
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

    def _follow(self) -> None:
        with closing(Follower(self._transport)) as follower:
            reader = ExperimentReader(follower, self._topics, self._options.limits, self._decider)
            check_at = 0.0

            def step() -> None:
                nonlocal check_at
                if time.monotonic() >= check_at:
                    self._transport.describe(self._topics.status)  # shows that the broker is there
                    self._health.heard()
                    reader.check()
                    check_at = time.monotonic() + _CHECK_S
                reader.advance()
                time.sleep(_REST_S if self._decider.ready.is_set() else 0)
                follower.poll(_POLL_S)

            self._repeat(step)

    def _read_orders(self) -> None:
        decider, topic, skipped = self._decider, self._topics.pulls, SkippedRecords()

        def keep_only(partitions: frozenset[int]) -> None:
            with decider.lock:
                decider.pulls.keep_only(partitions)

        def commit() -> None:
            with decider.lock:
                needed = [order.source for order in decider.pulls.by_id.values()]
            share.commit(needed)

        def step() -> None:
            for orders, source in share.poll(_POLL_S) if decider.ready.wait(_POLL_S) else ():
                try:
                    decider.add_orders(orders, source, time.time() * 1000)
                except Rejected as fault:
                    skipped.add("pulls", topic, source.partition, source.offset, fault)
            if time.monotonic() >= share.commit_at and self._health.reachable():
                commit()

        with closing(self._transport.member(f"{self._topics.name}.gateway", topic)) as member:
            share = OrderShare(member, topic, skipped, keep_only)
            self._repeat(step)
            commit()

    def _repeat(self, step: Callable[[], None]) -> None:
        Outage(StreamBanditError).repeat(step, self._halt)

    def _write_served(self) -> None:
        writer = ServedWriter(self._transport, self._topics.rewards, self._decider, self._health, self._halt)
        self._repeat(writer.step)
        with suppress(StreamBanditError):
            writer.flush()

    def _write_rewards(self) -> None:
        self._repeat(self._rewards.step)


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
