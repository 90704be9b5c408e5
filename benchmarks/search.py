"""`find_best`'s overhead, memory and workers, and `reward --call` on several producers."""

import json
import random
import sys
import time

from benchmarks.rig import Figure, finish, new_name, seconds, wait_for_metric
from stream_bandit import find_best
from tests.support.waiting import wait_until

MEMORY_SCRIPT = """
import random, sys
from stream_bandit import find_best

rng = random.Random(0)
candidates = lambda: ({"id": number, "mean": number * 0.618 % 1} for number in range(int(sys.argv[1])))
find_best(candidates, lambda candidate: rng.gauss(candidate["mean"], 0.1), budget=20_000)
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""
SCORING = """
import random, time

def score(payload):
    time.sleep(random.expovariate(1 / 0.05))
    return payload["level"]
"""
# Every pull pays this, give or take the arm's small part, so one that is lost or counted twice shows.
LEVEL = 10**6


def figures(rig):
    for count, budget in ((100, 20_000), (20_000, 3_000), (20_000, 60_000)):
        yield Figure(
            f"CPU a call, {count:,} candidates, budget {budget:,}", _overhead_us(count, budget), "µs", most=50
        )
    few, many = (_peak_mb(rig, count) for count in (10**4, rig.size(10**7)))
    yield Figure(f"peak memory, {rig.size(10**7):,} candidates", many, "MB", "10,000", few, most=1.1)
    one, sixteen = (_sleeping_s(workers, rig.size(2000)) for workers in (1, 16))
    yield Figure("one worker", one, "s", "16 workers", sixteen, least=12)
    one, four = (_on_kafka_s(rig, producers) for producers in (1, 4))
    yield Figure("one producer", one, "s", "four producers", four, least=3)
    yield Figure(
        "four producers, one killed half way, with exact totals", _on_kafka_s(rig, 4, kill=True), "s"
    )


def _overhead_us(count, budget):
    """The function's own time is counted too."""
    rng = random.Random(0)
    means = [rng.gauss(0.5, 0.1) for _ in range(count)]
    find_best(means, float, budget=10)
    began = time.process_time()
    find_best(means, lambda mean: rng.gauss(mean, 0.05), budget=budget, progress=False)
    return (time.process_time() - began) / budget * 1e6


def _peak_mb(rig, count):
    with rig.cli() as cli:
        finish(process := cli.spawn_program(sys.executable, "-c", MEMORY_SCRIPT, count))
        return int(process.stdout) * 1024 / 1e6


def _sleeping_s(workers, budget):
    rng = random.Random(0)

    def evaluate(candidate):
        time.sleep(rng.expovariate(1 / 0.01))
        return rng.gauss(candidate / 500, 0.2)

    return seconds(lambda: find_best(range(500), evaluate, budget=budget, workers=workers, progress=False))


def _on_kafka_s(rig, producers, kill=False):
    """From the first pull to the last."""
    name, horizon, rng = new_name(), rig.size(1000), random.Random(0)
    with rig.cli() as cli:
        (cli.folder / "scoring.py").write_text(SCORING)
        arms = (json.dumps({"id": f"arm-{arm}", "level": LEVEL + rng.random()}) for arm in range(500))
        (cli.folder / "arms.jsonl").write_text("\n".join(arms))
        cli("feed", name, "arms.jsonl")
        group = [cli.spawn("reward", name, "--call", "scoring:score") for _ in range(producers)]
        for producer in group:
            producer.wait_for_log(rf"partitions \[(\d+(, |\])){{{32 // producers}}}\n")
        run = cli.spawn("run", name, "--algorithm", "halving", "--horizon", horizon, "--json", "--linger")
        wait_for_metric(group[0], "pulls_served_total", 1, interval=0.02)
        began = time.perf_counter()
        if kill:
            wait_for_metric(run, "pulls_total", horizon / 2)
            group[0].kill()
        wait_until(lambda: run.stdout.endswith("\n") or run.returncode, lambda: repr(run), 900, 0.02)
        taken_s, result = time.perf_counter() - began, run.json()
        assert result["pulls"] == result["total_reward"] // LEVEL == horizon, result
        return taken_s
