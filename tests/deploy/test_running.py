"""Both compose stacks at once as local processes, on the demonstration's Kafka, under a real Prometheus."""

import json
import re
import subprocess

import httpx
import pytest
import yaml

from stream_bandit.broker.local import free_port
from tests.deploy import compose
from tests.deploy.compose import DEMO, GRAFANA, PRODUCTION, PROMETHEUS, ROOT
from tests.deploy.local_stack import LocalStack
from tests.support import Cli, require, wait_until

pytestmark = pytest.mark.xdist_group("deploy")  # the stack is started once
DASHBOARD = json.loads((GRAFANA / "dashboards" / "stream-bandit.json").read_text())


@pytest.fixture(scope="module")
def stack(java, tmp_path_factory):
    require("prometheus")
    folder = tmp_path_factory.mktemp("stack")
    demo = compose.services(DEMO)
    env_file = compose.write_env(folder, STREAM_BANDIT_BOOTSTRAP_SERVERS="kafka:19092", EXPERIMENT="shop")
    production = compose.services(PRODUCTION, env_file)
    with Cli(folder) as cli:
        stack = LocalStack(cli)
        stack.demo, stack.production = demo, production
        stack.start_kafka(demo["kafka"])
        stack.start(None, demo["feed"])
        for name in ("consumer", "reward", "reward", "worker"):
            stack.start(name, demo[name])
        for name in ("consumer", "gateway"):
            stack.start(name, production[name])
        for one_off in [
            stack.start(None, production["consumer"], "feed", "shop", "--instance", "linear:50"),
            stack.start(None, demo["consumer"], "feed", "second", "--instance", "linear:30"),
            stack.start(None, demo["consumer"], "submit", "second", "--memory", "4"),
        ]:
            assert one_off.wait() == 0, one_off
        stack.start_prometheus(compose.prometheus_config(demo), compose.prometheus_config(production))
        stack.wait_for(f"sum(up) == {len(stack.parts)}")
        yield stack


@pytest.fixture
def visit(stack):
    """One visitor of the production gateway, who clicks."""
    [(_, service, gateway)] = [part for part in stack.parts if part[0] == "gateway"]
    with httpx.Client(
        base_url=f"http://127.0.0.1:{gateway.metrics_port}",
        headers={"Authorization": f"Bearer {service['environment']['STREAM_BANDIT_API_KEY']}"},
        trust_env=False,
        timeout=30,
    ) as client:

        def visit():
            if (decision := client.post("/v1/decide")).is_success:
                client.post("/v1/reward", json={"token": decision.json()["token"], "reward": 1})

        yield visit


def test_every_part_passes_its_health_check_which_a_closed_port_fails(stack):
    for _, service, process in stack.parts:
        wait_until(lambda: stack.healthy(service, process.metrics_port), process.__repr__)  # noqa: B023
    assert not stack.healthy(stack.demo["consumer"], free_port())


def test_the_demonstration_learns_within_its_memory_while_arms_arrive(stack):
    [(_, read)] = stack.wait_for('stream_bandit_arm_records_read_total{experiment="demo"} > 2')
    stack.wait_for(f'stream_bandit_arm_records_read_total{{experiment="demo"}} > {read}')
    stack.wait_for('0 < stream_bandit_arms_held{experiment="demo"} <= 16')
    stack.wait_for('stream_bandit_passes_total{experiment="demo"} >= 1')
    stack.wait_for('sum(stream_bandit_regret_total{experiment="demo"}) > 0')
    stack.wait_for('count(stream_bandit_pulls_served_total{experiment="demo"} > 0) == 2')
    assert len(stack.query("process_resident_memory_bytes > 10e6")) == len(stack.parts)


def test_every_dashboard_query_returns_data(stack, visit):
    [selector] = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", selector["query"]).groups()
    assert {"demo", "shop"} <= {labels[label] for labels, _ in stack.query(metric)}
    queries, experiment = [], "demo"
    for panel in DASHBOARD["panels"]:
        if panel["title"].startswith("Gateway"):
            experiment = "shop"
        for target in panel.get("targets", []):
            expression = target["expr"].replace("$experiment", experiment).replace("$__rate_interval", "20s")
            queries.append((expression, set(re.findall(r"{{(\w+)}}", target["legendFormat"]))))
    assert queries

    def answered():
        visit()
        queries[:] = [q for q in queries if not any(q[1] <= set(labels) for labels, _ in stack.query(q[0]))]
        return not queries

    wait_until(answered, lambda: f"data, with the legend's labels, from {queries}", interval=0.5)


def test_every_series_that_an_alert_reads_exists(stack):
    [group] = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]:
        selectors = re.findall(r"\b(?:up|stream_bandit_\w+)\b(?:{.*?})?", rule["expr"])
        assert selectors
        for selector in selectors:
            stack.wait_for(selector)


def test_a_malformed_arm_from_the_host_is_the_only_alert_to_fire(stack):
    assert stack.query('ALERTS{alertstate="firing"}') == []
    host_address = stack.local("127.0.0.1:9092")
    kcat = [require("kcat"), "-b", host_address, "-P", "-t", "demo.arms", "-K:"]
    subprocess.run(kcat, input=b"broken:not JSON\n", check=True, timeout=60)
    [(alert, _)] = stack.wait_for('ALERTS{alertstate="firing"}')
    assert (alert["alertname"], alert["experiment"]) == ("StreamBanditRecordsRejected", "demo")
    [panel] = [panel for panel in DASHBOARD["panels"] if panel["title"] == "Alerts firing"]
    for experiment, count in {"demo": 1, "shop": 0}.items():
        assert stack.query(panel["targets"][0]["expr"].replace("$experiment", experiment)) == [({}, count)]


def test_a_submitted_experiment_shows_up_on_a_worker(stack):
    stack.wait_for('stream_bandit_arm_capacity{job="stream-bandit-worker", experiment="second"} == 4')


def test_every_part_passes_promtools_lint_and_exports_what_the_manual_lists(stack):
    exported = set()
    for _, _, process in stack.parts:
        text = process.scrape().text
        lint = subprocess.run(
            [require("promtool"), "check", "metrics"], input=text.encode(), capture_output=True
        )
        assert (lint.returncode, lint.stdout + lint.stderr) == (0, b"")
        exported |= set(re.findall(r"(?m)^# TYPE stream_bandit_(\w+)", text))
    section = (ROOT / "docs" / "monitoring.md").read_text().partition("## Metrics")[2].partition("\n## ")[0]
    first_cells = "".join(re.findall(r"(?m)^\|([^|]*)", section))
    assert set(re.findall(r"`(\w+)", first_cells)) == exported
