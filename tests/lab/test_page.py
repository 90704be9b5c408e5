"""The examples of docs/lab.md do what the page says."""

import json
import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from stream_bandit.cli.main import main
from tests.support.manual import code_blocks, run_page

PAGE = Path(__file__).parents[2] / "docs" / "lab.md"


def python_block(marker):
    [code] = [code for code in code_blocks(PAGE, "python") if marker in code]
    return code


def test_the_python_example_prints_a_line_for_each_algorithm(capsys):
    exec(python_block("import simulate"), {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["ucb-lam", "thompson"]


def test_the_example_policy_runs_in_the_lab_and_on_kafka(cli, name, tmp_path):
    (tmp_path / "duel.py").write_text(python_block("class Duel"))
    cli.spawn("reward", name, "--seed", 1)
    cli.spawn("feed", name, "--instance", "linear:10", "--seed", 1)
    settings = {"STREAM_BANDIT_JSON": 1, "STREAM_BANDIT_SEED": 1, "STREAM_BANDIT_ARM_COUNT": 10}
    replace = {"NAME": name, "duel:Duel,ucb-lam": "duel:Duel", "--swing 0.4": "--swing 0.4 --runs 1"}
    site, block = run_page(cli, PAGE, replace, env=settings)
    split, *others = (json.loads(line)["lost_mean"] for line in site.stdout.splitlines())
    assert split < min(others)
    in_lab, on_kafka = map(json.loads, block.stdout.splitlines())
    assert in_lab["peak_arms_held"] == 4
    assert in_lab["regret_mean"] < 0.49 * 100_000 / 5  # a fifth of what pulling at random costs
    assert (on_kafka["peak_arms_held"], on_kafka["champion"], on_kafka["pulls"]) == (4, "arm-0", 100_000)
    assert on_kafka["passes"] > 1


def test_with_the_documented_settings_a_first_pass_over_20000_arms_ends_within_12_hours(monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])
    [line] = re.findall(r"^\$ stream-bandit (simulate .*--traffic.*)$", PAGE.read_text(), re.MULTILINE)
    assert all(part in line for part in ("clicks:20000", "--memory 1000 ", "--traffic 2000 ", "--delay 10m"))
    result = json.loads(CliRunner().invoke(main, [*shlex.split(line), "--runs", "1", "--json"]).stdout)
    assert result["algorithm"] == "gauntlet"
    # Each slot must see at least 20 arms, ten minutes each.
    assert 20 * 600 <= result["pass_seconds"][0] <= 12 * 3600
