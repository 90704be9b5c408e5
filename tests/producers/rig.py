"""An embedded log that can fail, and a simulator running on it."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from stream_bandit.transport.base import Unreachable
from stream_bandit.transport.embedded import EmbeddedTransport
from stream_bandit.transport.scan import Scanner
from stream_bandit.transport.topics import Topics
from stream_bandit_producers.simulator import Simulator, SimulatorOptions
from tests.support import wait_until


class LostReceipt:
    def done(self):
        return True

    def wait(self):
        raise Unreachable("Kafka is unreachable at test:1")


class FlakyTransport(EmbeddedTransport):
    """Loses the writes for which `loses(topic)` holds."""

    def __init__(self):
        super().__init__()
        self.loses = lambda topic: False

    def send(self, topic, value, key=None, partition=None):
        return LostReceipt() if self.loses(topic) else super().send(topic, value, key, partition)


def records(transport, topic):
    scanner = Scanner(transport)
    found = [r for p, span in transport.spans(topic).items() for r in scanner.read(topic, p, *span)]
    scanner.close()
    return found


class Rig:
    def __init__(self, transport, name="x"):
        self.transport, self.topics = transport, Topics(name)
        self.topics.ensure(transport, ("arms", "pulls", "rewards"))
        self._stop, self._threads = threading.Event(), ThreadPoolExecutor()
        self.running = None

    def start(self, **options):
        simulator = Simulator(self.transport, self.topics, SimulatorOptions(**options))
        self._stop = threading.Event()
        self.running = self._threads.submit(simulator.run, self._stop)
        return simulator

    def stop(self):
        self._stop.set()
        running, self.running = self.running, None
        if running:
            running.result(30)

    def arm(self, name, mean, partition=None):
        value = None if mean is None else json.dumps({"mean": mean}).encode()
        self.transport.send(self.topics.arms, value, name.encode(), partition).wait()

    def order(self, *orders, lasts_s=300, partition=0):
        """Each order is (id, arm, count, mean)."""
        listed = [{"id": i, "arm": arm, "count": n, "payload": {"mean": mean}} for i, arm, n, mean in orders]
        value = {"expires_at": int((time.time() + lasts_s) * 1000), "orders": listed}
        self.transport.send(self.topics.pulls, json.dumps(value).encode(), partition=partition).wait()

    def reports(self):
        values = [json.loads(record.value) for record in records(self.transport, self.topics.rewards)]
        return [report for value in values for report in (value if isinstance(value, list) else [value])]

    def answer(self, order):
        return wait_until(lambda: [r for r in self.reports() if r["order"] == order], order, interval=0.01)
