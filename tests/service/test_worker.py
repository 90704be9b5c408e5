"""A worker whose broker is slow or partly away, on a clock that only waiting moves."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from stream_bandit.policies.settings import Settings
from stream_bandit.service import control, host, worker
from stream_bandit.service.config import RunConfig
from stream_bandit.transport.base import Unreachable
from stream_bandit.transport.embedded import EmbeddedTransport
from stream_bandit.transport.topics import Topics


class Pool(EmbeddedTransport):
    """The log, the worker's stop event, and a producer that serves every pull and reports no click."""

    def __init__(self, monkeypatch, call_s=0.0, most=1000):
        super().__init__(lambda: self.now)
        self.now, self.call_s, self.away = 1e9, call_s, None
        clock = SimpleNamespace(monotonic=lambda: self.now, process_time=lambda: 0)
        for module in (host, worker):
            monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr(host, "_LONGEST_WAIT_S", 0)
        control.ensure_control(self, "control", True, None)
        self.worker = worker.Worker(self, self, "control", most)
        self.worker.host.io.clock = clock.monotonic
        self.script = []

    def spans(self, topic):
        self.now += self.call_s
        if topic == self.away:
            raise Unreachable(f"no leader for {topic}")
        return super().spans(topic)

    def send(self, topic, value, key=None, partition=None):
        for order in json.loads(value)["orders"] if topic.endswith(".pulls") else ():
            served = {"order": order["id"], "seq": 0, "count": order["count"], "served": True}
            super().send(topic.replace("pulls", "rewards"), json.dumps(served).encode())
        return super().send(topic, value, key, partition)

    def submit(self, name, **settings):
        control.ensure_control(self, f"{name}.arms", True, None)
        self.send(f"{name}.arms", b"{}", b"arm")
        declared = {"settings": {"arm_count": 1, "horizon": 3, **settings}, "reward_wait_ms": 5000}
        self.send("control", json.dumps(declared).encode(), name.encode())

    def wait(self, seconds):
        self.now += seconds

    def is_set(self):
        """Called once a cycle. Each step of the script runs until it returns something true."""
        self.now += 0.2
        assert self.now < 1e9 + 600, f"stuck, with {self.states()}"
        if self.script and self.script[0]():
            self.script.pop(0)
        return not self.script

    def states(self):
        return Counter(each.status.state for each in self.worker.host.experiments.values())

    def finished(self, name):
        return name in self.worker.host.experiments and self.worker.host.experiments[name].done

    def run(self, *script):
        self.script = list(script)
        self.worker.run()


def test_many_experiments_on_a_slow_broker_all_start_and_close_their_deadlines(monkeypatch, caplog):
    pool = Pool(monkeypatch, call_s=0.02)
    for number in range(60):
        pool.submit(f"e{number}")
    caplog.set_level("INFO")
    pool.run(lambda: pool.states() == {"finished": 60})
    assert "held up" not in caplog.text


def test_one_unreachable_topic_spares_the_other_experiments(monkeypatch, caplog):
    pool = Pool(monkeypatch)
    pool.submit("a"), pool.submit("b")
    pool.away = "a.rewards"
    pool.run(lambda: pool.finished("b"), lambda: not setattr(pool, "away", None), lambda: pool.finished("a"))
    assert "a: no leader for a.rewards" in caplog.text


def test_an_experiment_past_the_limit_waits_for_a_place(monkeypatch, caplog):
    pool = Pool(monkeypatch, most=1)
    pool.submit("a")
    pool.run(
        lambda: pool.finished("a") and not pool.submit("b"),
        lambda: "--max-experiments 1" in caplog.text and pool.send("control", None, b"a"),
        lambda: pool.finished("b"),
    )


@pytest.mark.parametrize(
    ("settings", "cause"), [({"min-order": 5}, "'min-order' is not"), ({"memory": 0}, "--memory")]
)
def test_a_declaration_that_cannot_be_honoured_is_named_and_skipped(monkeypatch, caplog, settings, cause):
    pool = Pool(monkeypatch)
    pool.submit("bad", **settings), pool.submit("good")
    pool.run(lambda: pool.finished("good") and pool.states().total() == 1)
    assert cause in caplog.text


@pytest.mark.parametrize("partitions", [[3], [20], [3, 20]])
def test_submit_and_cancel_follow_a_name_that_another_client_placed(monkeypatch, partitions):
    def live():
        found = control._whereabouts(pool, "control", b"a")
        return [partition for partition in found if found[partition]]

    pool = Pool(monkeypatch)
    for partition in partitions:
        pool.send("control", b"{}", b"a", partition)
    control.submit(pool, "control", RunConfig(Topics("a"), Settings()))
    assert live() == partitions[:1]
    pool.send("control", b"{}", b"a", 9)
    control.cancel(pool, "control", "a")
    assert live() == []
