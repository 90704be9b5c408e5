"""docs/protocol.md's rules for splits, view by view, with nothing of the product's: the independent count."""

import json
from collections import Counter, defaultdict


class OpenSplit:
    def __init__(self, explore_ms, arms):
        self.explore_ms, self.arms = explore_ms, arms
        self.replaced_at, self.last_view_at = None, 0
        self.views, self.rewards = Counter(), {}


def tally_splits(pull_values, reward_records, reward_wait_ms):
    """Each arm's views and reward. The arguments are as for `tally`."""
    still_open, sends = {}, defaultdict(dict)
    for part in (json.loads(value)["split"] for value in pull_values):
        parts = sends[part["id"], part["epoch"]]
        assert parts.setdefault(part["part"], part) == part, f"{part['id']} was sent in two ways"
        if len(parts) == part["parts"]:
            arms = [entry["arm"] for _, each in sorted(parts.items()) for entry in each["arms"]]
            split = still_open.setdefault(part["id"], OpenSplit(part["explore_ms"], arms))
            assert split.arms == arms, f"{part['id']} means two splits"
    totals = defaultdict(lambda: [0, 0])
    for timestamp, value in reward_records:
        try:
            reports = json.loads(value)
        except ValueError:
            continue
        for report in reports if isinstance(reports, list) else [reports]:
            if report.get("tick"):
                for name, split in list(still_open.items()):
                    if (
                        split.replaced_at
                        and max(split.replaced_at, split.last_view_at) + reward_wait_ms <= timestamp
                    ):
                        _settle(still_open.pop(name), totals)
            elif split := still_open.get(report.get("replaced")):
                split.replaced_at = split.replaced_at or timestamp
            elif split := still_open.get(report.get("split")):
                _apply(split, report, timestamp)
    return dict(totals)


def _apply(split, report, timestamp):
    lane = (report["by"], report.get("position", 0), report.get("group", 0))
    if "reward" in report:
        if 0 <= report["reward"] <= 1:
            split.rewards.setdefault((*lane, report["place"], report["seq"]), report["reward"])
    elif not split.replaced_at or timestamp <= split.replaced_at + split.explore_ms:
        for place, count in report["views"]:
            if count > split.views[*lane, place]:
                split.views[*lane, place], split.last_view_at = count, timestamp


def _settle(split, totals):
    for lane, count in split.views.items():
        for seq in range(count):
            totals[split.arms[lane[-1]]][0] += 1
            totals[split.arms[lane[-1]]][1] += split.rewards.get((*lane, seq), 0)
