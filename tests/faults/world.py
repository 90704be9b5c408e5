"""A whole deployment in one thread, on a clock of its own, with every fault drawn from one seed.

Between any two of its effects a consumer may crash, lose the broker, or be paused while others run.
`python -m tests.faults.world FIRST LAST` runs a range of seeds.
"""

import json
import logging
import random
import sys
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

from stream_bandit.policies.settings import Settings
from stream_bandit.service.config import RunConfig
from stream_bandit.service.experiment import Experiment
from stream_bandit.service.host import take_turn
from stream_bandit.service.shared_io import SharedIO
from stream_bandit.service.store import Fenced
from stream_bandit.transport.base import TopicSpec, Unreachable
from stream_bandit.transport.embedded import EmbeddedTransport
from stream_bandit.transport.scan import Scanner
from stream_bandit.transport.status import read_status
from stream_bandit.transport.topics import Topics
from tests.faults.tally import tally

TOPICS = Topics("x")
REWARD_WAIT_S = 2


class Crash(BaseException):
    pass


class Faulty:
    """One consumer's view of the log."""

    def __init__(self, world):
        self.world = world

    def __getattr__(self, name):
        return getattr(self.world.log, name)

    def spans(self, topic):
        self.world.mishap()
        return self.world.log.spans(topic)

    def trim(self, *where):
        self.world.mishap()
        self.world.log.trim(*where)

    def send(self, topic, value, key=None, partition=None):
        world = self.world
        world.mishap()
        if world.chance("write that lands after its timeout"):
            world.later(topic, value, partition)
            raise Unreachable("timed out")
        if topic == TOPICS.pulls and world.chance("lost order"):
            return world.log.send("void", value)
        receipt = world.log.send(topic, value, key, partition)
        world.mishap()
        return receipt


class Consumer:
    def __init__(self, world):
        self.world, self.experiment, self.paused = world, None, False
        self.io = SharedIO(Faulty(world), lambda: world.now, lambda: f"{world.random.getrandbits(48):x}")

    def step(self):
        world = self.world
        self.paused = True
        try:
            if self.experiment is None:
                self.experiment = Experiment(world.config, self.io, lambda seconds: None)
            self.io.follower.poll(0)
            take_turn(self.experiment)
            assert len(self.experiment.run.engine.slots.by_id) <= world.config.settings.memory
            if self.experiment.done:
                world.finished = self.experiment
        except Unreachable:
            if self.experiment:
                self.experiment.after_outage()
        except (Crash, Fenced) as end:
            world.seen[type(end).__name__] += 1
            world.consumers.remove(self)
        self.paused = False


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = 1e9
        self.log = EmbeddedTransport(lambda: self.now)
        self.rate = self.random.choice([0.002, 0.01, 0.02])
        self.seen = Counter()
        self.consumers, self.in_flight, self.finished = [], [], None
        self.arms = [f"arm-{i}" for i in range(self.random.randint(1, 9))]
        settings = Settings(
            algorithm=self.random.choice(["gauntlet", "gauntlet", "ucb-lam", "ucb-m", "etc"]),
            memory=self.random.randint(2, 4),
            horizon=self.random.randint(1, 150),
            min_order=self.random.choice([1, 3, 6]),
            batch_growth=1,
            seed=seed,
        )
        self.config = RunConfig(TOPICS, settings, order_timeout_s=6, reward_wait_s=REWARD_WAIT_S)
        TOPICS.ensure(self.log)
        self.log.create([TopicSpec("void", 1)])
        self.orders = self.log.member("producer", TOPICS.pulls)
        for arm in self.arms:
            self.log.send(TOPICS.arms, b"{}", arm.encode())

    def chance(self, what, times=1):
        happens = self.random.random() < self.rate * times
        self.seen[what] += happens
        return happens

    def mishap(self):
        if self.chance("pause") and len(self.consumers) < 3:
            if self.random.random() < 0.5:
                self.consumers.append(Consumer(self))
            for _ in range(self.random.choice([1, 5, 40])):
                self.step()
        if self.chance("crash"):
            raise Crash
        if self.chance("outage"):
            raise Unreachable("down")

    def later(self, topic, value, partition=0):
        delay = self.random.expovariate(self.random.choice([20, 20, 20, 2, 0.3]))
        self.in_flight.append((self.now + delay, topic, value, partition))

    def step(self):
        self.now += self.random.choice([0.01, 0.1, 0.7])
        if not self.consumers or (len(self.consumers) < 2 and self.chance("second consumer")):
            self.consumers.append(Consumer(self))
        for consumer in self.random.sample(self.consumers, len(self.consumers)):
            if not consumer.paused and consumer in self.consumers and not self.finished:
                consumer.step()
        self.change_arms()
        for batch in self.orders.poll(0):
            for record in batch.records:
                for order in json.loads(record.value)["orders"] * (1 + self.chance("repeated order", 5)):
                    self.serve(order)
        due = [message for message in self.in_flight if message[0] <= self.now]
        self.in_flight = [message for message in self.in_flight if message[0] > self.now]
        for _, topic, value, partition in sorted(due):
            self.log.send(topic, value, partition=partition)

    def change_arms(self):
        arm = self.random.choice(self.arms).encode()
        if self.chance("retirement", 2):
            self.log.send(TOPICS.arms, None, arm)
        if self.random.random() < 0.05:
            self.log.send(TOPICS.arms, b'{"updated": true}', arm)
        if self.chance("compaction"):
            self.log.compact(TOPICS.arms)

    def serve(self, order):
        draw, name, count = self.random, order["id"], order["count"]
        style = draw.choice(["total", "total", "ranges", "pulls", "clicks", "tagged"])
        tag = {"by": f"{draw.getrandbits(32):x}"} if style == "tagged" else {}
        if self.chance("gone"):
            reports = [{"gone": True}]
        elif style == "total":
            reports = [{"seq": 0, "count": count, "total": draw.randint(0, count)}]
        elif style == "ranges":
            reports = [
                {"seq": s, "count": min(2, count - s), "total": draw.randint(0, 1)}
                for s in range(0, count, 2)
            ]
        else:
            reports = [{"seq": seq, "reward": draw.choice([0, 0.5, 1]), **tag} for seq in range(count)]
        if style in ("clicks", "tagged") and "gone" not in reports[0]:
            reports = [{"seq": seq, "served": True, **tag} for seq in range(count)] + reports[
                :: draw.randint(1, 3)
            ]
        if self.chance("bad reward", 5):
            reports.append(draw.choice([{"seq": 0, "reward": 7}, {"seq": count, "reward": 1}]))
        if self.chance("garbage", 2):
            self.later(TOPICS.rewards, b"\xff{")
        reports = [{"order": name, **report} for report in reports]
        for value in [reports] if draw.random() < 0.3 else reports:
            for _ in range(1 - self.chance("lost reward", 3) + self.chance("repeated reward", 5)):
                self.later(TOPICS.rewards, json.dumps(value).encode())

    def records(self, topic):
        scanner = Scanner(self.log)
        return [r for part, span in self.log.spans(topic).items() for r in scanner.read(topic, part, *span)]

    def check(self):
        """A calm restart must agree with the finisher, with `status`, and with a count of the log."""
        self.rate, first = 0, self.finished
        published = read_status(self.log, Scanner(self.log), TOPICS.status)
        pulls = [record.value for record in self.records(TOPICS.pulls)]
        restarted = Consumer(self)
        restarted.step()
        assert restarted.experiment.done
        assert len(self.records(TOPICS.pulls)) == len(pulls), "a finished run ordered again"
        run = restarted.experiment.run
        counted_to = run.ledger.save()["counted_to"]
        rewards = [(r.timestamp, r.value) for r in self.records(TOPICS.rewards) if r.offset < counted_to]
        expected = tally(pulls, rewards, REWARD_WAIT_S * 1000)
        assert expected["pulls"] == self.config.settings.horizon
        for status in (first.status, restarted.experiment.status):
            assert (status.pulls, status.total_reward) == (expected["pulls"], expected["reward"])
        if published.epoch == first.status.epoch:
            assert published == first.status.model_copy(update={"updated_at": published.updated_at})
        assert published.epoch >= first.status.epoch
        assert run.ledger.counts["defaulted"] == expected["defaulted"]
        assert run.rejections.counts["rewards"]["late"] == expected["late"]
        assert run.rejections.counts["rewards"]["malformed"] == expected["malformed"]


def simulate(seed):
    """Returns how often each fault occurred."""
    world = World(seed)
    with (
        patch("stream_bandit.wire.state._INLINE_BYTES", world.random.choice([0, 10**6])),
        patch("stream_bandit.wire.state.RECORD_BYTES", 600),
        patch("stream_bandit.service.store.TRIM_RECORDS", 7),
        patch("stream_bandit.service.status.TRIM_RECORDS", 3),
    ):
        try:
            for _ in range(20_000):
                world.step()
                if world.finished:
                    break
            assert world.finished, "the run never finished"
            world.check()
        except BaseException as error:
            error.add_note(f"repeat it with: python -m tests.faults.world {seed} {seed}")
            raise
    return world.seen


if __name__ == "__main__":
    logging.disable()
    faults = Counter()
    with suppress(KeyboardInterrupt):
        for number in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
            faults += simulate(number)
    print(f"seeds {sys.argv[1]} to {number} passed; faults: {dict(faults)}")
