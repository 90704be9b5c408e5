"""How a row becomes an arm: which columns give its id and what it pays."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import from_json

from stream_bandit.catalogue.columns import find, require
from stream_bandit.catalogue.numbers import read_number
from stream_bandit.catalogue.rewards import NoDistribution, describe_mean, parse_outcomes
from stream_bandit.catalogue.text import BadValue, shown
from stream_bandit.errors import InputError

_ANY = (-math.inf, math.inf)
_FROM_ZERO = (0.0, math.inf)
# A mean given beside outcomes may have been rounded by this share of the range.
_ROUNDING = 0.01


class ListedArm(NamedTuple):
    id: str
    payload: dict[str, Any]


class OutOfRange(BadValue):
    """Usually true of many rows at once, so a file's are reported together."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the user says about the rows. Each field is an option."""

    id_column: str = "id"
    mean_column: str | None = None
    outcome_columns: Mapping[str, float] | None = None
    reward_range: tuple[float, float] = (0.0, 1.0)
    sigma: float | None = None

    def __post_init__(self) -> None:
        low, high = self.reward_range
        if self.outcome_columns and self.mean_column:
            raise InputError("give --mean-column or --outcome-columns, not both")
        if self.sigma is not None and (low, high) != (0, 1):
            raise InputError("--sigma lifts the reward range: drop --reward-range")
        for column, reward in (self.outcome_columns or {}).items():
            if self.sigma is None and not low <= reward <= high:
                raise InputError(
                    f"--outcome-columns gives {shown(column)} the reward {reward:g}, "
                    f"outside --reward-range {low:g},{high:g}"
                )


class RowReader:
    """Reads rows that have these columns. `separator` is a table's, and tells how it writes numbers."""

    def __init__(self, layout: Layout, columns: Collection[str], separator: str = ",") -> None:
        self._layout, self._separator = layout, separator
        self._range = layout.reward_range if layout.sigma is None else _ANY
        self.id_column = require(layout.id_column, columns, "--id-column")
        others = [column for column in columns if column != self.id_column]
        self._counts = [
            (require(column, others, "--outcome-columns"), reward)
            for column, reward in (layout.outcome_columns or {}).items()
        ]
        if len(dict(self._counts)) < len(self._counts):
            raise BadValue("--outcome-columns names one column twice")
        self._mean = self._outcomes = self.sigma_column = None
        if layout.mean_column:
            self._mean = require(layout.mean_column, others, "--mean-column")
        elif not self._counts:
            self._mean, self._outcomes = find("mean", others), find("outcomes", others)
        if self._mean and not self._outcomes:
            self.sigma_column = find("sigma", [column for column in others if column != self._mean])
        # A column that was passed over must not reach the simulator under a name that it reads.
        used = (self._mean, self._outcomes, self.sigma_column, *dict(self._counts))
        self._renamed = {
            column: _free_name(column, columns)
            for column in ("mean", "outcomes")
            if column in others and column not in used
        }

    def arm(self, row: dict[str, Any]) -> ListedArm:
        """`row` becomes the payload."""
        name = row.pop(self.id_column)
        if type(name) is not str:
            name = _whole_id(name)
        pays = self._pays(row)
        for column, renamed in self._renamed.items():
            row[renamed] = row.pop(column)
        row.update(pays)
        return ListedArm(name, row)

    def _pays(self, row: dict[str, Any]) -> dict[str, Any]:
        if self._counts:
            return self._from_outcomes(
                [[reward, self._count(row, column)] for column, reward in self._counts]
            )
        if self._outcomes and (listed := row.pop(self._outcomes)) not in (None, ""):
            return self._from_listed(listed, row)
        if not self._mean:
            return {}
        sigma = self._sigma(row, self.sigma_column) if self.sigma_column else self._layout.sigma
        low, high = within = self._range if sigma is None else _ANY
        mean = read_number(row.pop(self._mean), self._mean, within, dot_groups=self._separator == ";")
        if not low <= mean <= high:
            raise OutOfRange(f"{shown(self._mean)} is {mean:.15g}, outside --reward-range {low:g},{high:g}")
        return describe_mean(mean, within, sigma)

    def _count(self, row: dict[str, Any], column: str) -> float:
        count = read_number(row.pop(column), column, _FROM_ZERO, dot_groups=True)
        if count < 0:
            raise BadValue(f"{shown(column)} is {count:g}, but counts of outcomes cannot be negative")
        return count

    def _sigma(self, row: dict[str, Any], column: str) -> float | None:
        if (given := row.pop(column)) in (None, ""):
            return self._layout.sigma
        try:
            sigma = read_number(given, column, _FROM_ZERO, dot_groups=self._separator == ";")
            if sigma < 0:
                raise BadValue(f"{shown(column)} is negative")
        except BadValue as error:
            raise BadValue(f"{error}. It is a Gaussian arm's scale: rename it if it is not") from None
        return sigma

    def _from_listed(self, listed: object, row: dict[str, Any]) -> dict[str, Any]:
        try:
            pays = self._from_outcomes(from_json(listed) if isinstance(listed, str) else listed)
        except OutOfRange:
            raise
        except ValueError:
            raise BadValue(
                f"{shown(self._outcomes)} is {shown(listed)}, not [[reward, weight], ...] with some weight "
                "above 0. It says what an arm pays: rename it if it means something else"
            ) from None
        if self._mean and (given := row.pop(self._mean)) not in (None, ""):
            low, high = self._layout.reward_range
            if abs(read_number(given, self._mean, self._range) - pays["mean"]) > _ROUNDING * (high - low):
                raise BadValue(f"its mean is {shown(given)}, but that of its outcomes is {pays['mean']:g}")
        return pays

    def _from_outcomes(self, pairs: object) -> dict[str, Any]:
        try:
            outcomes = parse_outcomes(pairs)
        except NoDistribution as error:
            raise BadValue(str(error)) from None
        low, high = self._range
        for reward in (outcomes.low, outcomes.high):
            if not low <= reward <= high:
                raise OutOfRange(f"an outcome pays {reward:g}, outside --reward-range {low:g},{high:g}")
        return {"mean": outcomes.mean, "outcomes": pairs}


def _whole_id(name: object) -> str:
    if type(name) is not int:
        raise BadValue(f"the id {shown(name)} is neither text nor a whole number: put it in quotes")
    return str(name)


def _free_name(column: str, columns: Collection[str]) -> str:
    while column in columns:
        column = f"file_{column}"
    return column
