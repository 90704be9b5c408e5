"""Numbers as people and spreadsheets write them. What can be read in two ways is refused."""

import re
from collections.abc import Mapping

from stream_bandit.catalogue.rewards import LARGEST
from stream_bandit.catalogue.text import BadValue, OutOfRange, shown

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_SHARE = re.compile(r"0\.[0-9]{1,30}")
_LONGEST = 400


def read_number(
    value: object, column: str, within: tuple[float, float], *, dot_groups: bool = False
) -> float:
    """The number in a cell, which the caller must still check against `within`.

    `1,234` is 1.234 or 1234, and so is `1.234` where `dot_groups`: it is read if just one fits `within`.
    """
    if isinstance(value, str):
        if _SHARE.fullmatch(value) and "%" not in column:
            return float(value)  # most means, at a third of the cost
        readings = _readings(value, column, within, dot_groups)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        readings = _readings(repr(value), column, within, False) if "%" in column else [value]
    else:
        readings = []
    if not readings or not -LARGEST <= readings[0] <= LARGEST:
        empty = value is None or value == ""
        raise BadValue(f"{shown(column)} is " + ("empty" if empty else f"{shown(value)}, which is no number"))
    if len(readings) > 1:
        readings = [number for number in readings if within[0] <= number <= within[1]] or readings[:1]
    if len(readings) > 1:
        raise BadValue(
            f"{shown(column)} is {shown(value)}, which could be {readings[0]:g} or {readings[1]:g}. "
            "Write it without a thousands mark or a per cent sign, or with a fourth decimal"
        )
    return float(readings[0])


def read_views_and_reward(
    cells: Mapping[str, object], views_column: str, reward_column: str, reward_range: tuple[float, float]
) -> tuple[int, float]:
    """Views and their summed reward. Views are whole, so they show what a mark in either number means."""
    views, reward = cells[views_column], cells[reward_column]
    grouped = _GROUPED.fullmatch(views.strip()) if isinstance(views, str) else None
    if grouped and not re.fullmatch(r"\d+\.000", grouped[0]):
        views = grouped[0].replace(grouped["mark"], "")
        if isinstance(reward, str) and (same := _GROUPED.fullmatch(reward.strip())):
            reward = same[0].replace(grouped["mark"], "") if same["mark"] == grouped["mark"] else reward
    count = read_number(views, views_column, (0, LARGEST), dot_groups=True)
    if count < 0 or not count.is_integer():
        raise BadValue(f"{shown(views_column)} is {shown(views)}, which is no count of views")
    low, high = reward_range
    within = (low * count, high * count) if count else (0, 0)
    total = read_number(reward, reward_column, within)
    if not within[0] <= total <= within[1]:
        raise OutOfRange(
            f"{shown(reward_column)} is {total:.15g} from {count:,.0f} views, "
            f"outside --reward-range {low:g},{high:g} for each"
        )
    return int(count), total


def _readings(text: str, column: str, within: tuple[float, float], dot_groups: bool) -> list[float]:
    text = text.strip().replace("−", "-")
    if len(text) > _LONGEST:
        return []
    percent = text.endswith("%") or "%" in column
    text = text.removesuffix("%").rstrip()
    spellings = []
    if _PLAIN.fullmatch(decimal := text.replace(",", ".")):
        spellings.append(decimal)
    if (dot_groups or not spellings or "," in text) and (grouped := _GROUPED.fullmatch(text)):
        spellings.append(text.replace(grouped["mark"], "").replace(",", "."))
    numbers = [float(spelling) for spelling in spellings]
    if not (percent and numbers):
        return numbers
    share = float(f"{numbers[0] / 100:.15g}")  # 2.1 / 100 is not quite 0.021
    return [share, numbers[0]] if within[1] == 100 else [share]
