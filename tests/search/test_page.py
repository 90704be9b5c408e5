"""The examples of docs/search.md, as they are printed."""

import re
from pathlib import Path

import numpy as np

from tests.support.manual import run_page

PAGE = Path(__file__).parents[2] / "docs" / "search.md"


def test_the_tutorial_finds_settings_better_than_three_in_four(capsys):
    np.random.seed(0)  # scikit-learn draws from numpy's global state
    script = {}
    for code in re.findall(r"^```python\n(.*?)^```$", PAGE.read_text(), re.MULTILINE | re.DOTALL):
        exec(code, script)
    assert "1,000 evaluations in" in capsys.readouterr().out
    assert script["search"].result().evaluations == 100

    def fresh_score(settings):
        np.random.seed(1)  # the same folds for all
        return np.mean([script["accuracy"](settings) for _ in range(10)])

    others = [fresh_score(script["candidates"][place]) for place in np.random.choice(4000, 40).tolist()]
    assert fresh_score(script["result"].best) > np.quantile(others, 0.75)


def test_the_commands_find_the_least_loss_on_kafka(cli, name):
    [block] = run_page(cli, PAGE, replace={" tuning ": f" {name} "})
    assert re.search(r"champion +x=123\b", block.stdout), block.stdout
