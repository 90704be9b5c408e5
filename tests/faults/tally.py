"""docs/protocol.md's settling rules, pull by pull, with nothing of the product's: the independent count."""

import json
from collections import Counter


class OpenOrder:
    def __init__(self, count, expires_at):
        self.count, self.expires_at = count, expires_at
        self.owners, self.rewards = {}, []
        self.all_made_at = None
        self.first_early = None  # a tagged reward before its `served` makes those after it wait too

    def counted(self, settling=False):
        """The rewarded pulls and their sum: the first reward wins, if it is the owner's."""
        pulls, total = set(), 0
        decided = settling or len(self.owners) == self.count
        for seqs, value, by in self.rewards[: None if decided else self.first_early]:
            if (by is None or all(self.owners.get(seq) == by for seq in seqs)) and not pulls & seqs:
                pulls |= seqs
                total += value
        return pulls, total

    def made(self):
        return len(self.counted()[0] | self.owners.keys())


def tally(pull_values, reward_records, reward_wait_ms):
    """Totals, and each arm's, from the values of NAME.pulls and the (timestamp, value) of NAME.rewards."""
    orders = {}
    for record in map(json.loads, pull_values):
        for order in record["orders"]:
            terms = (order["count"], record["expires_at"], order["arm"])
            assert orders.setdefault(order["id"], terms) == terms, f"{order['id']} means two orders"
    still_open = {name: OpenOrder(count, expires_at) for name, (count, expires_at, _) in orders.items()}
    totals, by_arm = Counter(), {}

    def settle(name):
        order = still_open.pop(name)
        rewarded, total = order.counted(settling=True)
        made = rewarded | order.owners.keys()
        totals.update(pulls=len(made), reward=total, defaulted=len(made - rewarded))
        if made:
            pulls, reward = by_arm.get(arm := orders[name][2], (0, 0))
            by_arm[arm] = [pulls + len(made), reward + total]

    for timestamp, value in reward_records:
        try:
            reports = json.loads(value)
        except ValueError:
            totals["malformed"] += 1
            continue
        for report in reports if isinstance(reports, list) else [reports]:
            order = still_open.get(report.get("order"))
            if report.get("tick"):
                for name, each in list(still_open.items()):
                    if (
                        min(each.expires_at, each.all_made_at or each.expires_at) + reward_wait_ms
                        <= timestamp
                    ):
                        settle(name)
            elif order is None:
                totals["late"] += "reward" in report or "total" in report
            elif report.get("gone"):
                settle(report["order"])
            else:
                _apply(order, report, timestamp)
                if len(order.counted()[0]) == order.count:
                    settle(report["order"])
    return totals, by_arm


def _apply(order, report, timestamp):
    seqs = set(range(report["seq"], report["seq"] + report.get("count", 1)))
    value = report.get("reward", report.get("total"))
    if max(seqs) >= order.count:
        return
    if value is None:
        order.owners = dict.fromkeys(seqs, report.get("by")) | order.owners
    elif 0 <= value <= len(seqs):
        if "by" in report and not seqs <= order.owners.keys() and order.first_early is None:
            order.first_early = len(order.rewards)
        order.rewards.append((seqs, value, report.get("by")))
    if order.all_made_at is None and order.made() == order.count:
        order.all_made_at = timestamp
