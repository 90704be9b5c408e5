"""Reading arms from CSV, TSV, JSON or JSON Lines. Arms are yielded as they are read, each one checked."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, TextIO

from pydantic_core import to_json

from stream_bandit.catalogue.columns import folded
from stream_bandit.catalogue.objects import SHAPE, read_objects
from stream_bandit.catalogue.rows import Layout, ListedArm, OutOfRange, RowReader
from stream_bandit.catalogue.tables import CsvTable
from stream_bandit.catalogue.text import BadLine, BadValue, pieces, shown
from stream_bandit.errors import InputError
from stream_bandit.limits import Limits
from stream_bandit.wire.arms import parse_arm

log = logging.getLogger(__name__)

_LINES_NAMED = 50
_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "avg", "mean", "overall"}
_Rows = Iterable[tuple[int, dict[str, Any]]]
_ReaderOf = Callable[[dict[str, Any]], RowReader]


def read_file(
    stream: TextIO, name: str, layout: Layout, limits: Limits, *, live: bool = False
) -> Iterator[ListedArm]:
    """Raises `InputError`, naming the line, on reaching a fault.

    A whole file's ids are remembered, to refuse repeats. A `live` stream may never end: nothing of it is
    remembered, and a repeated id is an update.
    """
    try:
        rows, reader_of = _open_rows(pieces(stream, limits), name, layout, limits)
        yield from _arms(rows, reader_of, limits, live)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _open_rows(text: Iterator[str], name: str, layout: Layout, limits: Limits) -> tuple[_Rows, _ReaderOf]:
    blank = 0
    while (first := next(text, "")).isspace():
        blank += first[-1] in "\r\n"
    text = itertools.chain(itertools.repeat("\n", blank), [first] if first else [], text)
    if _is_json(first, name):
        reader_for = functools.lru_cache(maxsize=64)(functools.partial(RowReader, layout))
        return read_objects(text, limits), lambda row: reader_for(tuple(row))
    wanted = [*(layout.outcome_columns or [layout.mean_column or "mean"])]
    table = CsvTable(text, layout.id_column, wanted, limits)
    try:
        reader = RowReader(layout, table.columns, table.separator)
    except BadValue as error:
        raise BadLine(table.header_line, error) from None
    return _only_arms(table, reader.id_column, wanted), lambda row: reader


def _only_arms(rows: _Rows, id_column: str, wanted: Sequence[str]) -> _Rows:
    """Refuses what is hardly an arm: the real header below a preamble, or a last row named Total."""
    header, own_name = set(map(folded, (id_column, *wanted))), id_column.lower()
    summary, warned = None, False
    for line, row in rows:
        if summary:
            if not warned:
                warned = True
                log.warning("line %d looks like a summary of other rows, but is read as an arm", summary[0])
            yield summary
        name = row[id_column].lower()
        if name == own_name:
            if header <= set(map(folded, row.values())):
                raise BadLine(line, "this looks like the header. Remove the lines above it")
            log.warning("line %d is read as an arm. If it is the header, remove the lines above it", line)
        summary = (
            (line, row) if name.partition("(")[0].partition(": ")[0].rstrip(": ") in _SUMMARIES else None
        )
        if not summary:
            yield line, row
    if summary:
        raise BadLine(
            summary[0],
            f"the last row, {shown(summary[1][id_column])}, looks like a summary of the others. "
            "Remove it or, if it is an arm, move it up",
        )


def _is_json(first_line: str, name: str) -> bool:
    start = "".join(first_line.lstrip()[:80].split())[:2]
    named_so = PurePath(name).suffix.lower() in (".json", ".jsonl", ".ndjson")
    return named_so or start in ("{", '{"', "{}", "[", "[{", "[]", "[[", '["')


def _arms(rows: _Rows, reader_of: _ReaderOf, limits: Limits, live: bool) -> Iterator[ListedArm]:
    lines: dict[str, int] = {}
    outside = _RowsOutOfRange()
    arm, warned, noted = None, False, False
    for line, row in rows:
        try:
            reader = reader_of(row)
            arm = reader.arm(row)
            parse_arm(arm.id.encode(), to_json(arm.payload), limits)
        except ValueError as error:
            if live or not isinstance(error, OutOfRange):
                raise outside.error() or BadLine(line, _explained(error, row, limits)) from None
            outside.add(line, error)
            continue
        if not live:
            if first := lines.get(arm.id):
                raise outside.error() or BadLine(line, f"the id {shown(arm.id)} is already on line {first}")
            lines[arm.id] = line
        if reader.sigma_column and not warned:
            warned = True
            log.warning(
                "the column %r makes arms Gaussian, so the run needs --sigma; rename it if it means "
                "something else",
                reader.sigma_column,
            )
        if not noted and "mean" not in arm.payload:
            noted = True
            log.info(
                "line %d has no mean: real traffic needs none, but a simulation does (--mean-column)", line
            )
        yield arm
    if fault := outside.error():
        raise fault
    if arm is None:
        raise InputError("it holds no arms")


def _explained(error: ValueError, row: dict[str, Any], limits: Limits) -> str:
    text = str(error)
    if "surrogate" in text:
        return "it has an escape from \\ud800 to \\udfff that is half a character"
    if "recursion limit" in text or "depth exceeded" in text:
        return limits.exceeded("max_nesting", "it is nested too deep")
    if text.startswith("its value is not JSON"):
        return "it holds NaN, Infinity or a number too large for JSON"
    wraps_arms = any(isinstance(value, list | dict) for value in row.values())
    return f"{text}. {SHAPE}" if wraps_arms and text.endswith("--id-column") else text


class _RowsOutOfRange:
    """The rows whose rewards leave the range."""

    def __init__(self) -> None:
        self._count, self._first = 0, ""
        self._lines: list[int] = []

    def add(self, line: int, error: OutOfRange) -> None:
        self._count += 1
        self._first = self._first or str(error)
        if len(self._lines) < _LINES_NAMED:
            self._lines.append(line)

    def error(self) -> BadLine | None:
        if not self._lines:
            return None
        listed = ", ".join(map(str, self._lines)) + (", ..." if self._count > _LINES_NAMED else "")
        others = f". {self._count:,} rows are outside it: lines {listed}" if self._count > 1 else ""
        return BadLine(self._lines[0], f"{self._first}{others}. Correct the file or the range")
