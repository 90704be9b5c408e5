"""Workers share submitted experiments, and take over from one that is killed."""

import sys
from pathlib import Path

import pytest

from tests.end_to_end.topics import independent_totals, orders, wait_for_pulls, write_topic
from tests.support.waiting import wait_until
from tests.transport.helpers import administrator


def owned(worker):
    return {sample.labels["experiment"]: sample.value for sample in worker.scrape().find("pulls_total")}


def test_a_killed_workers_experiments_finish_on_the_other(cli, bootstrap, name):
    pool, names = ("--control-topic", f"{name}.control"), [f"{name}-{number}" for number in range(12)]
    cli("feed", name, "--instance", "linear:10")
    workers = [cli.spawn("worker", *pool) for _ in range(2)]
    for worker in workers:
        worker.wait_for_log("owning 16 partitions")
    declaration = (
        b'{"settings": {"memory": 3, "horizon": 200, "arm_count": 10}, "arms_topic": "%b.arms"}'
        % name.encode()
    )
    write_topic(bootstrap, pool[1], [(b"junk", b"["), *((each.encode(), declaration) for each in names)])
    wait_until(lambda: sorted([*owned(workers[0]), *owned(workers[1])]) == sorted(names), "all to start")
    victim, survivor = sorted(workers, key=lambda worker: -len(owned(worker)))
    producer = cli.spawn_program(
        sys.executable, Path(__file__).with_name("many_producer.py"), bootstrap, *names
    )
    wait_for_pulls(victim)
    victim.kill()
    wait_until(
        lambda: owned(survivor) == dict.fromkeys(names, 200), lambda: f"all to finish: {producer}", 120
    )
    for each in names[::4]:
        counted = independent_totals(bootstrap, each, 60_000)
        assert counted["pulls"] == 200
        assert survivor.scrape().value("cumulative_reward", experiment=each) == counted["reward"]
    assert survivor.stop() == 0


def test_submit_cancel_and_a_fenced_worker_that_claims_again(cli, name):
    pool = ("--control-topic", f"{name}.control")
    options = ("--memory", 3, "--arm-count", 10, "--max-order", 20)
    cli("feed", name, "--instance", "linear:10")
    cli.spawn("reward", name, "--rate", 1000)
    cli("submit", name, *options, *pool)
    worker = cli.spawn("worker", *pool)
    wait_for_pulls(worker)
    assert "--algorithm gauntlet" in cli("submit", name, "--algorithm", "ucb1", *pool, check=False).stderr
    intruder = cli("run", name, *options, check=False)
    assert "another consumer has taken over" in intruder.stderr
    wait_for_pulls(worker, owned(worker).get(name, 0))
    cli("cancel", name, *pool)
    wait_until(lambda: not owned(worker), "the cancellation")
    assert cli("status", name, "--json").json()["running"] is False
    assert "is not submitted" in cli("cancel", name, *pool, check=False).stderr


def test_a_worker_imports_no_policy_that_it_was_not_allowed(cli, name):
    pool = ("--control-topic", f"{name}.control")
    (cli.folder / "mine.py").write_text("from stream_bandit.policies.windowed.ucb_m import UcbM as Mine\n")
    cli("submit", name, "--algorithm", "mine:Mine", *pool)
    wary = cli.spawn("worker", *pool)
    wary.wait_for_log("--allow-policy mine:Mine")
    assert wary.stop() == 0
    cli.spawn("worker", *pool, "--allow-policy", "mine:Mine").wait_for_log("starting mine:Mine")


def test_two_simulators_share_the_pulls_and_their_regret_adds_up(cli, bootstrap, name):
    cli("feed", name, "--instance", "linear:30")
    simulators = [cli.spawn("reward", name) for _ in range(2)]
    with administrator(bootstrap) as admin:
        group = f"{name}.reward"
        wait_until(lambda: len(admin.describe_groups([group])[group].get("members", ())) == 2, "both to join")
    cli("run", name, "--algorithm", "ucb-lam", "--memory", 4, "--horizon", 5000, "--arm-count", 30)
    served = [each.scrape().value("pulls_served_total") for each in simulators]
    assert (sum(served), min(served) > 0) == (5000, True)
    sent = {order["id"]: order for order in orders(bootstrap, name)}.values()
    regret = sum(order["count"] * (0.99 - order["payload"]["mean"]) for order in sent)
    assert sum(each.scrape().value("regret_total") for each in simulators) == pytest.approx(regret)
