"""A consumer played by hand, and gateways to play against."""

import json
import threading
import time
from contextlib import contextmanager

import httpx

from stream_bandit.transport.scan import Scanner
from stream_bandit.transport.topics import Topics
from stream_bandit_producers.gateway.listener import listen
from stream_bandit_producers.gateway.server import Gateway, GatewayOptions
from tests.support.metrics import Metrics
from tests.support.waiting import wait_until

SECRET = "a-secret-that-all-replicas-share"


class Stage:
    """Writes the records of docs/protocol.md, and reads back what gateways report."""

    def __init__(self, transport, name):
        self.transport, self.topics = transport, Topics(name)
        self.topics.ensure(transport)

    def send(self, topic, value, key=None, partition=None):
        value = None if value is None else json.dumps(value).encode()
        return self.transport.send(topic, value, key and key.encode(), partition).wait()

    def arm(self, arm, payload):
        self.send(self.topics.arms, payload, arm)

    def status(self, champion=None, runners_up=(), **fields):
        others = [
            {"arm": arm, "mean": 0.1, "interval": None, "pulls": 1, "payload": {"of": arm}}
            for arm in runners_up
        ]
        record = {"epoch": 0, "updated_at": int(time.time() * 1000), "algorithm": "gauntlet"}
        record |= {"champion": champion, "champion_payload": {"of": champion}, "runners_up": others}
        return self.send(self.topics.status, record | fields)

    def order(self, counts, partition=0, lasts_s=600):
        """An order `for-ARM` for each arm."""
        orders = [
            {"id": f"for-{arm}", "arm": arm, "count": count, "payload": {"of": arm}}
            for arm, count in counts.items()
        ]
        expires_at = int((time.time() + lasts_s) * 1000)
        self.send(self.topics.pulls, {"expires_at": expires_at, "orders": orders}, partition=partition)

    def records(self, topic):
        scanner = Scanner(self.transport)
        try:
            return [
                json.loads(record.value)
                for partition, span in self.transport.spans(topic).items()
                for record in scanner.read(topic, partition, *span)
            ]
        finally:
            scanner.close()

    def reports(self, having):
        values = self.records(self.topics.rewards)
        reports = [report for value in values for report in (value if isinstance(value, list) else [value])]
        return [report for report in reports if having in report]

    def served(self):
        """(order, seq) of every pull that was reported, repeats included."""
        return [(r["order"], r["seq"] + i) for r in self.reports("served") for i in range(r.get("count", 1))]


class Client(httpx.Client):
    def __init__(self, port, **how):
        super().__init__(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30, verify=False, **how
        )

    def decide(self):
        return self.post("/v1/decide").raise_for_status().json()

    def reward(self, decision, reward=1):
        return self.post("/v1/reward", json={"token": decision["token"], "reward": reward})

    def metrics(self):
        return Metrics(self.get("/metrics").text)

    def wait_for(self, **wanted):
        """Ask until a decision has these fields, and return it."""

        def fits():
            decision = self.post("/v1/decide").json()
            return wanted.items() <= decision.items() and decision

        return wait_until(fits, f"a decision with {wanted}", interval=0.02)

    def wait_for_orders(self, count):
        wait_until(lambda: self.metrics().value("gateway_orders_open") == count, f"{count} open orders")


@contextmanager
def gateway_in_process(transport, topics, **settings):
    stop = threading.Event()
    gateway = Gateway(transport, topics, GatewayOptions(**{"token_secret": SECRET} | settings))
    with listen("127.0.0.1", 0, may_be_public=False) as listener:
        thread = threading.Thread(target=gateway.run, args=(listener, stop))
        thread.start()
        try:
            with Client(listener.getsockname()[1]) as client:
                client.get("/healthz").raise_for_status()
                yield client
        finally:
            stop.set()
            thread.join()
