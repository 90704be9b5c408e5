"""What makes the product quick and small, as far as it can be checked without a clock."""

import re

from tests.end_to_end.topics import orders

LIST_IMPORTS = {"PYTHONPROFILEIMPORTTIME": 1}


def imported(process):
    return set(re.findall(r"^import time:.*\| +(\w+)", process.stderr, re.MULTILINE))


def test_help_imports_no_heavy_package(offline_cli):
    packages = imported(offline_cli("--help", env=LIST_IMPORTS))
    assert "click" in packages
    assert not packages & {"numpy", "pydantic", "pydantic_core", "kafka", "rich", "matplotlib", "fastapi"}


def test_a_whole_run_imports_neither_the_plotting_nor_the_web_stack(cli, name):
    cli("feed", name, "--instance", "linear:10")
    cli.spawn("reward", name)
    packages = imported(cli("run", name, "--horizon", 100, "--arm-count", 10, env=LIST_IMPORTS))
    assert {"numpy", "kafka"} <= packages
    assert not packages & {
        "matplotlib",
        "PIL",
        "fastapi",
        "starlette",
        "uvicorn",
        "httptools",
        "stream_bandit_producers",
    }


def test_ucb_lam_makes_the_same_pulls_with_either_client(cli, bootstrap, name):
    cli("feed", name, "--instance", "linear:10", "--seed", 1)
    pulls, results = [], []
    for client in ("kafka-python", "confluent"):
        each = f"{name}-{client}"
        common = (each, "--arms-topic", f"{name}.arms", "--kafka-client", client, "--seed", 1)
        options = ("--algorithm", "ucb-lam", "--memory", 4, "--horizon", 3000, "--arm-count", 10, "--json")
        cli.spawn("reward", *common)
        run = cli("run", *common, *options, env=LIST_IMPORTS)
        assert ("confluent_kafka" in imported(run)) == (client == "confluent")
        by_number = {int(o["id"].rpartition("-")[2]): (o["arm"], o["count"]) for o in orders(bootstrap, each)}
        pulls.append([by_number[number] for number in sorted(by_number)])
        results.append(run.json())
    assert sum(count for _, count in pulls[0]) == 3000
    assert pulls[0] == pulls[1]
    assert results[0] == results[1]
