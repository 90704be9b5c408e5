"""Making a whole snapshot from the last whole one and the amendments that followed it.

An amendment is a snapshot whose large tables hold only what changed: see `save` in slots.py and
stream.py. All its other parts are whole.
"""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

_STATISTICS = ("pulls", "sums", "stay_pulls", "stay_sums")
_SLOT = 5  # in an arm's row


def amended(state: dict[str, Any], amendments: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Raises `LookupError`, `TypeError` or `ValueError` if one is damaged."""
    slots, stream = state["engine"]["slots"], state["engine"]["stream"]
    arms = {row[_SLOT]: row for row in slots["arms"]}
    figures = {key: dict(zip(arms, values, strict=True)) for key, values in _figures(slots).items()}
    skipped, retired = stream["skipped"], OrderedDict(stream["retirements"]["stamps"])
    for amendment in amendments:
        state = amendment
        slots, stream = state["engine"]["slots"], state["engine"]["stream"]
        for slot in slots.pop("freed"):
            arms.pop(slot, None)
        arms.update((row[_SLOT], row) for row in slots["arms"])
        changed = slots.pop("changed")
        for key, values in _figures(slots).items():
            figures.setdefault(key, {}).update(zip(changed, values, strict=True))
        skipped = skipped if stream["skipped"] is None else stream["skipped"]
        for arm, stamp in stream["retirements"]["stamps"].items():
            retired[arm] = stamp
            retired.move_to_end(arm)
        for _ in range(len(retired) - stream["retirements"].pop("size")):
            retired.popitem(last=False)
    slots["arms"], stream["skipped"], stream["retirements"]["stamps"] = list(arms.values()), skipped, retired
    for (is_column, name), by_slot in figures.items():
        (slots["columns"] if is_column else slots)[name] = [by_slot.get(slot, 0.0) for slot in arms]
    return state


def _figures(slots: dict[str, Any]) -> dict[tuple[bool, str], list[float]]:
    columns = {(True, name): values for name, values in slots["columns"].items()}
    return columns | {(False, name): slots[name] for name in _STATISTICS}
