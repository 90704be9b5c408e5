"""A round at M = 4, from `run` through `reward` and back, beside a bare exchange of the same records."""

import statistics
import time
from contextlib import closing
from functools import partial

from benchmarks.rig import Figure, baseline, metric, new_name, spawn_baseline, wait_for_metric
from stream_bandit.transport.base import Connection
from stream_bandit.transport.connect import connect
from stream_bandit.transport.scan import Scanner

CLIENTS = ("kafka-python", "confluent")
WARM_S, TIMED_S = 1.0, 2.0


def figures(rig):
    with closing(connect(Connection(rig.bootstrap))) as transport:
        _ours(rig, "ucb-lam", "confluent", name := new_name())  # also warms the broker
        sizes = [_record_bytes(transport, f"{name}.{role}") for role in ("state", "pulls", "rewards")]
        contenders = [partial(_bare, rig, client, *sizes) for client in CLIENTS]
        for algorithm in ("ucb-lam", "gauntlet"):
            contenders += [partial(_ours, rig, algorithm, client) for client in CLIENTS]
        bare, bare_confluent, *ours = rig.in_turns(3, contenders)
    yield Figure("snapshot", sizes[0], f"bytes; orders: {sizes[1]}; rewards: {sizes[2]}")
    for algorithm, python, confluent in (("ucb-lam", *ours[:2]), ("gauntlet", *ours[2:])):
        yield Figure(f"{algorithm}, kafka-python", python, "ms", "bare", bare, most=1.5)
        yield Figure(f"{algorithm}, confluent", confluent, "ms", "bare", bare_confluent)
        rates = 1000 / confluent, "rounds/s", "kafka-python", 1000 / python
        yield Figure(f"{algorithm}, confluent", *rates, least=2)


def _ours(rig, algorithm, client, name=None):
    with rig.cli() as cli:
        # Capped orders keep an endless run's rounds alike.
        options = ("--algorithm", algorithm, "--memory", 4, "--max-order", 10)
        return round_ms(rig.experiment(cli, 30, options, both=("--kafka-client", client), name=name))


def round_ms(run):
    wait_for_metric(run, "rounds_total", 2)
    time.sleep(WARM_S)
    before, began = metric(run, "rounds_total"), time.perf_counter()
    time.sleep(TIMED_S)
    rounds = metric(run, "rounds_total") - before
    return 1000 * (time.perf_counter() - began) / rounds


def _bare(rig, client, snapshot, request, reply):
    name = rig.new_topics().name
    with rig.cli() as cli:
        common = ("bare_round", client, rig.bootstrap, name)
        spawn_baseline(cli, *common, "reply", reply)
        return 1000 * baseline(cli, *common, "ask", snapshot, request, WARM_S, TIMED_S)


def _record_bytes(transport, topic):
    with closing(Scanner(transport)) as scanner:
        records = scanner.read(topic, 0, *transport.spans(topic)[0])
        return round(statistics.fmean(len(record.value) for record in records))
