"""`stream-bandit simulate`."""

import csv
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_bandit import simulate
from stream_bandit.cli.main import main
from tests.policies.ordering import ORDERING
from tests.support import wait_until

SMALL = "--instance linear:8 --memory 3 --horizon 2000 --runs 2 --seed 1"
FIELDS = [
    *("algorithm", "memory", "arms", "horizon", "runs", "regret_mean", "regret_median", "regret_stderr"),
    *("simple_regret_mean", "passes_max", "rounds_mean", "peak_arms_held", "best_arm_rate"),
    "arms_untried_mean",
]


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs in this process, which saves starting Python for each case."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.root.handlers", [])
    return lambda line: CliRunner().invoke(main, f"simulate --jobs 1 {line}", catch_exceptions=False)


def test_json_has_exactly_the_documented_fields_and_the_figures_of_the_python_interface(command):
    done = command(f"{SMALL} --algorithm ucb-lam,ucb1 --json")
    results = simulate("linear:8", "ucb-lam,ucb1", memory=3, horizon=2000, runs=2, seed=1, jobs=1)
    assert list(map(json.loads, done.stdout.splitlines())) == [
        {field: getattr(result, field) for field in FIELDS} for result in results
    ]
    assert done.stderr == ""


def test_arms_that_were_never_tried_are_counted_under_the_table(command):
    short = "--instance linear:1000 --horizon 2000 --runs 1 --seed 1 --algorithm gauntlet"
    untried = json.loads(command(f"{short} --json").stdout)["arms_untried_mean"]
    assert 500 < untried < 1000
    assert f"gauntlet never tried {untried:.0f} of the 1,000 arms\n" in command(short).stdout
    assert "never tried" not in command(SMALL).stdout


def test_traffic_adds_the_timing_fields(command):
    record = json.loads(command(f"{SMALL} --traffic 10 --delay 1m --json").stdout)
    assert list(record) == [
        *FIELDS,
        "simulated_seconds",
        "learning_share",
        "pass_seconds",
        "lost_mean",
        "lost_stderr",
    ]


def test_the_table_of_every_algorithm_fits_80_columns_and_marks_those_that_hold_all(command):
    done = command(f"{SMALL} --gap 0.3 --algorithm {','.join(ORDERING)} --traffic 5 --delay 1h")
    assert max(map(len, done.stdout.splitlines())) <= 80
    marked = {line.split()[0] for line in done.stdout.splitlines() if " all 8 " in line}
    assert marked == {"ucb1", "thompson", "kl-ucb", "moss", "successive-elimination"}


def test_an_algorithm_that_holds_all_arms_gets_a_slot_for_each_even_past_the_limit_on_memory(command):
    record = json.loads(command(f"{SMALL} --algorithm ucb1 --max-memory 3 --json").stdout)
    assert (record["memory"], record["peak_arms_held"]) == (8, 8)


def test_a_drawn_seed_is_printed_and_repeats_the_result(command):
    first = command("--instance close:5 --horizon 500 --runs 1 --json")
    assert (
        command(f"--instance close:5 --horizon 500 --runs 1 --json --{first.stderr}").stdout == first.stdout
    )


def test_a_file_is_read_as_feed_reads_it(command):
    Path("votes.csv").write_text("Caption;Good;Bad\nb;1;3\na;3;1\n")
    done = command(
        "votes.csv --id-column caption --outcome-columns good=1,bad=0 --horizon 2 --algorithm ucb1 --json"
    )
    assert json.loads(done.stdout)["regret_mean"] == 0.75 - 0.25


def test_plot_and_curves_are_written_whatever_the_file_is_called(command):
    Path("$\\no{$.csv").write_text("id,mean\na,0.5\nb,0.2\nc,0.1\n")
    done = command("'$\\no{$.csv' --horizon 999 --runs 3 --plot a.png --curves a.csv --json")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    last = list(csv.DictReader(Path("a.csv").read_text().splitlines()))[-1]
    assert last["pulls"] == "999"
    assert float(last["regret_median"]) == pytest.approx(json.loads(done.stdout)["regret_median"])


@pytest.mark.filterwarnings("error")
def test_a_run_without_regret_can_be_plotted(command):
    assert command("--instance linear:1 --horizon 1 --runs 1 --plot a.svg").exit_code == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--instance linear:8", "--horizon"),
        ("--horizon 10", "--instance"),
        (f"{SMALL} --algorithm =1+1 --curves out.csv", "unknown algorithm"),
        (f"{SMALL} --algorithm ,", "one algorithm"),
        (f"{SMALL} --plot missing/out.png", "does not exist"),
        (f"{SMALL} --plot ~missing/out.png", "does not exist"),
        (f"{SMALL} --plot out.txt", ".png"),
        (f"{SMALL} --delay 10m", "--traffic"),
        ("arms.csv --horizon 10", "'rate', 'sigma'. Choose with --mean-column"),
        ("arms.csv --horizon 10 --mean-column rate", "--sigma"),
        ("arms.csv --horizon 10 --curves ./arms.csv", "overwrite"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(command, line, cause):
    Path("arms.csv").write_text(arms := "id,rate,sigma\na,0.5,1\n")
    done = command(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"arms.csv": arms}


def test_a_terminal_gets_a_progress_bar_on_standard_error():
    screen, terminal = pty.openpty()
    line = [sys.executable, "-m", "stream_bandit", "simulate", *SMALL.split(), "--json"]
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert b"2/2" in shown
    assert json.loads(done.stdout)["runs"] == 2


ENDLESS = """
import os, pathlib, time
from stream_bandit import Policy

class Endless(Policy):
    def step(self, slots, stream):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(200)
"""


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(offline_cli, tmp_path, number):
    (tmp_path / "endless.py").write_text(ENDLESS)
    process = offline_cli.spawn("simulate", *SMALL.split(), "--algorithm", "endless:Endless", "--jobs", 2)
    wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    workers = [int(path.stem) for path in tmp_path.glob("*.pid")]
    assert all(map(alive, workers))
    if number == signal.SIGINT:  # Ctrl-C reaches them all
        for worker in workers:
            os.kill(worker, number)
    process.signal(number)
    assert process.wait(30) != 0
    wait_until(lambda: not any(map(alive, workers)), timeout=30)
    assert "Traceback" not in process.stderr
