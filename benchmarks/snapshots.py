"""What a round costs with many arms held or retired, and what its history adds."""

from functools import partial

from confluent_kafka import Producer

from benchmarks.rig import ROOT, Figure, new_name, payloads, spawn_baseline, wait_until_serving
from benchmarks.rounds import round_ms

FEW = 100


def figures(rig):
    many = rig.size(100_000)
    topics = rig.catalogue(FEW), rig.catalogue(many), _with_retirements(rig, many)
    contenders = [partial(_held, rig, *pair) for pair in zip(topics, (FEW, many, FEW), strict=True)]
    few, held, retired = rig.in_turns(3, contenders)
    yield Figure(f"a round at M = {many:,}", held, "ms", f"M = {FEW}", few, most=2)
    yield Figure(f"a round with {many:,} retirements", retired, "ms", "none", few, most=2)
    ours, bare = rig.in_turns(5, [partial(_gauntlet, rig, history) for history in (True, False)])
    yield Figure("a round of gauntlet at M = 4", ours, "ms", "without its history", bare, most=1.1)


def _with_retirements(rig, count):
    topic, producer = rig.new_topics(["arms"]).arms, Producer({"bootstrap.servers": rig.bootstrap})
    for arm in range(count):
        producer.produce(topic, None, f"retired-{arm}")
    producer.flush()
    for arm, payload in enumerate(payloads(FEW)):
        producer.produce(topic, payload, f"arm-{arm}")
    producer.flush()
    return topic


def _held(rig, topic, memory):
    with rig.cli() as cli:
        name, policy = new_name(), "benchmarks.baselines.few_pulls:FewPulls"
        wait_until_serving(cli.spawn("reward", name, "--arms-topic", topic))
        options = ("--arms-topic", topic, "--algorithm", policy, "--memory", memory, "--arm-count", memory)
        return round_ms(cli.spawn("run", name, *options, cwd=ROOT))


def _gauntlet(rig, history):
    with rig.cli() as cli:
        name, both = new_name(), ("--arms-topic", rig.catalogue(30), "--seed", 1)
        wait_until_serving(cli.spawn("reward", name, *both))
        start = cli.spawn if history else partial(spawn_baseline, cli, "without_history")
        return round_ms(start("run", name, *both, "--arm-count", 30, "--memory", 4, "--max-order", 10))
