"""Finding a column by a name that may differ in case, spaces, hyphens and underscores."""

import re
from collections.abc import Collection

from stream_bandit.catalogue.text import BadValue, listed, shown


def folded(name: str) -> str:
    return re.sub(r"[\s_\-\u200b\ufeff]", "", name).casefold()


def find(name: str, columns: Collection[str]) -> str | None:
    if name in columns:
        return name
    found = [column for column in columns if folded(column) == folded(name)]
    if len(found) > 1:
        raise BadValue(f"both {shown(found[0])} and {shown(found[1])} could be the column {shown(name)}")
    return found[0] if found else None


def require(name: str, columns: Collection[str], option: str) -> str:
    if (found := find(name, columns)) is None:
        raise missing(name, columns, option)
    return found


def missing(name: str, columns: Collection[str], option: str) -> BadValue:
    return BadValue(f"there is no column {shown(name)}. Found: {listed(columns)}. Choose with {option}")
