"""What becomes of rows that share an id."""

import logging
import pickle
import tempfile
from collections import OrderedDict
from collections.abc import Iterable, Iterator

from stream_bandit.catalogue.rows import Row
from stream_bandit.catalogue.text import BadLine, shown

log = logging.getLogger(__name__)

# How far back a stream, which may never end, is searched for a repeat to warn of.
_RECENT_IDS = 10_000
_CHOICE = "--repeats first or --repeats last says which row to keep"


def without_repeats(rows: Iterable[Row], keep: str | None, live: bool) -> Iterable[Row]:
    """In a `live` stream a later row updates its arm, so the last is kept by passing them all on."""
    if keep == "first":
        return _first_rows(rows)
    if keep == "last":
        return rows if live else _last_rows(rows)
    return _warning_once(iter(rows)) if live else _refusing(rows)


def _refusing(rows: Iterable[Row]) -> Iterator[Row]:
    lines: dict[str, int] = {}
    for row in rows:
        if first := lines.get(row.id):
            raise BadLine(row.line, f"the id {shown(row.id)} is already on line {first}. {_CHOICE}")
        lines[row.id] = row.line
        yield row


def _warning_once(rows: Iterator[Row]) -> Iterator[Row]:
    lines: OrderedDict[str, int] = OrderedDict()
    for row in rows:
        if first := lines.get(row.id):
            log.warning("line %d replaces the arm %s of line %d. %s", row.line, shown(row.id), first, _CHOICE)
            yield row
            break
        lines[row.id] = row.line
        if len(lines) > _RECENT_IDS:
            lines.popitem(last=False)
        yield row
    yield from rows


def _first_rows(rows: Iterable[Row]) -> Iterator[Row]:
    seen: set[str] = set()
    for row in rows:
        if row.id not in seen:
            seen.add(row.id)
            yield row


def _last_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows wait on disk, so that only their ids cost memory."""
    places: dict[str, int] = {}
    with tempfile.TemporaryFile() as file:
        for row in rows:
            places[row.id] = file.tell()
            pickle.dump(row, file)
        for place in places.values():
            file.seek(place)
            yield pickle.load(file)
