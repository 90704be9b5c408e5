"""Rewards a second that `run` takes from a backlog, beside a bare loop that only decodes the same records."""

import json
import signal
import statistics
import time

from confluent_kafka import Producer

from benchmarks.rig import Figure, baseline, new_name, wait_for_metric
from tests.end_to_end.topics import orders
from tests.support.waiting import wait_until

ARMS = 4


def figures(rig):
    for per_record, rewards, least in ((1, 100_000, 0.6), (500, 1_000_000, 0.8)):
        turns = [_turn(rig, per_record, rig.size(rewards)) for _ in range(1 if rig.quick else 3)]
        ours, bare = map(statistics.median, zip(*turns, strict=True))
        yield Figure(f"{per_record} a record", ours, "rewards/s", "bare", bare, least=least)


def _turn(rig, per_record, rewards):
    """The consumer is frozen while the rewards of its only round are written, and timed to its result."""
    name, topic = new_name(), rig.catalogue(ARMS)
    options = ("--algorithm", "ucb1", "--horizon", rewards, "--min-order", rewards // ARMS)
    with rig.cli() as cli:
        run = cli.spawn("run", name, "--arms-topic", topic, "--arm-count", ARMS, *options, "--json")
        wait_for_metric(run, "pulls_open", rewards)
        ids = wait_until(lambda: sorted({order["id"] for order in orders(rig.bootstrap, name)}))
        run.signal(signal.SIGSTOP)
        _write(rig.bootstrap, f"{name}.rewards", ids, rewards, per_record)
        bare = per_record * baseline(cli, "bare_read", rig.bootstrap, f"{name}.rewards")
        began = time.perf_counter()
        run.signal(signal.SIGCONT)
        wait_until(lambda: run.stdout.endswith("\n"), lambda: repr(run), 120, 0.01)
        ours = rewards / (time.perf_counter() - began)
    assert (run.json()["pulls"], run.json()["total_reward"]) == (rewards, rewards // 2), run
    return ours, bare


def _write(bootstrap, topic, ids, rewards, per_record):
    """The orders take turns, and every other pull of each pays."""
    producer = Producer({"bootstrap.servers": bootstrap, "queue.buffering.max.messages": rewards})
    for start in range(0, rewards, per_record):
        reports = [
            {"order": ids[pull % ARMS], "seq": pull // ARMS, "reward": pull // ARMS % 2}
            for pull in range(start, start + per_record)
        ]
        producer.produce(topic, json.dumps(reports if per_record > 1 else reports[0]))
    producer.flush()
