"""CSV and TSV, as spreadsheets save them and people type them."""

import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from stream_bandit.catalogue.columns import folded, missing
from stream_bandit.catalogue.text import BadLine, longest_row, shown, too_long
from stream_bandit.errors import InputError
from stream_bandit.limits import Limits

log = logging.getLogger(__name__)

_SEPARATORS = ",\t;|"
_MOST_TITLE_LINES = 30
_MOST_WARNINGS = 10
_RULE = re.compile(r"[-:]*")  # what Markdown puts below a header
_CLOSES_A_QUOTE = re.compile(r'[^"]*[^"\s,;|]"')
_QUOTING = 'Put a value that holds a separator, a quote or a line break in quotes, and write its quotes as ""'


class CsvTable:
    """The header is the first line that names the id column, and shows the separator."""

    def __init__(self, lines: Iterator[str], id_column: str, others: Sequence[str], limits: Limits) -> None:
        self._limits, self._longest = limits, longest_row(limits)
        # The module's limit is the whole process's, so it is only ever raised; `_bounded` keeps ours.
        csv.field_size_limit(max(csv.field_size_limit(), min(self._longest + 1, 2**31 - 1)))
        self.header_line, header, self.separator = self._find_header(lines, id_column, others)
        self._line, self._row_size, self._warnings = self.header_line, 0, 0
        self._rows = self._split(itertools.chain([header], lines))
        self._header = next(self._rows)
        named = max((place for place, name in enumerate(self._header, 1) if name), default=0)
        self.columns = [name or f"column_{place}" for place, name in enumerate(self._header[:named], 1)]
        for name, uses in Counter(self.columns).items():
            if uses > 1:
                raise BadLine(self.header_line, f"{uses} columns are named {shown(name)}")

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row, with the line on which it starts."""
        columns, named = self.columns, len(self.columns)
        unnamed = [column for column, name in zip(columns, self._header, strict=False) if not name]
        names = {name.casefold() for name in self._header}
        width = 0
        for cells in self._rows:
            if not any(cells) or (cells[0].casefold() in names and self._repeats_header(cells)):
                continue
            if not width and self.separator == "|" and _RULE.fullmatch("".join(cells)):
                continue
            # Empty cells may end every row. Ending only some, they may be what a stray separator pushed out.
            width = width or len(cells)
            if len(cells) != width or width < named or (width > named and any(cells[named:])):
                raise self._ragged(len(cells), width)
            row = dict(zip(columns, cells, strict=False))
            for column in unnamed:
                if not row[column]:
                    del row[column]
            yield self._line, row

    def _repeats_header(self, cells: list[str]) -> bool:
        """Files joined end to end do. Their rows fit only if they keep the order of the columns."""
        found, header = list(map(folded, cells)), list(map(folded, self._header))
        if found != header and sorted(found) == sorted(header):
            raise BadLine(self._line, "the header comes again, with its columns in another order")
        return found == header

    def _ragged(self, cells: int, width: int) -> BadLine:
        named = len(self.columns)
        other = f"the header has {named}" if named != cells else f"the first row has {width}"
        advice = _QUOTING if cells > named else "Give every row every column, and remove notes and totals"
        return BadLine(self._line, f"the row has {cells} column{'s' * (cells != 1)}, but {other}. {advice}")

    def _split(self, lines: Iterator[str]) -> Iterator[list[str]]:
        reader = csv.reader(
            self._bounded(lines), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                following = self.header_line + reader.line_num
                if following > self._line + 1:
                    self._warn_of_swallowed_rows(cells, following - 1)
                yield list(map(str.strip, cells))
                self._line, self._row_size = following, 0
        except csv.Error as error:
            cause = (
                "a quote is never closed" if "end of data" in str(error) else "text follows a closing quote"
            )
            raise BadLine(self._line, f"{cause}. {_QUOTING}") from None

    def _warn_of_swallowed_rows(self, cells: list[str], last_line: int) -> None:
        """Two stray quotes make one value of all between them. That is valid, so it is not refused."""
        inside = sum(cell.count(self.separator) for cell in cells if len(cell.splitlines()) > 1)
        as_whole_rows = inside == (last_line - self._line) * (len(cells) - 1)
        if inside and (as_whole_rows or self.separator == "\t") and self._warnings < _MOST_WARNINGS:
            self._warnings += 1
            log.warning(
                "lines %d to %d are read as one row, since a value that starts with a quote runs on. %s",
                self._line,
                last_line,
                _QUOTING,
            )

    def _bounded(self, lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            self._row_size += len(line)
            if self._row_size > self._longest:
                raise too_long(self._line, self._limits, "Is a quote left open?")
            yield line

    def _find_header(
        self, lines: Iterator[str], id_column: str, others: Sequence[str]
    ) -> tuple[int, str, str]:
        titles: list[tuple[int, list[str]]] = []
        passed_over = 0
        unclosed = ""  # the line before, if it leaves a quote open, as a column's name with a line break does
        for number, line in enumerate(lines, 1):
            if len(line) > self._longest:
                raise too_long(number, self._limits, "Is this a file of arms?")
            splits = sorted(((_names(line, mark), mark) for mark in _SEPARATORS), key=lambda s: -len(s[0]))
            for names, separator in splits:
                if _is_header(names, titles, id_column, others):
                    if unclosed and _CLOSES_A_QUOTE.match(line):
                        return number, unclosed + line, separator
                    if titles:
                        log.info("the header is on line %d; the text above it is left out", number)
                    return number, line, separator
                if folded(id_column) in map(folded, names):
                    passed_over = passed_over or number
            unclosed = line if line.count('"') % 2 else ""
            if all(names for names, _ in splits):
                titles.append((number, splits[0][0]))
            if len(titles) > _MOST_TITLE_LINES:
                break
        if not titles:
            raise InputError("it holds no arms")
        usual = Counter(len(names) for _, names in reversed(titles)).most_common(1)[0][0]
        number, names = next(title for title in titles if len(title[1]) >= usual)
        hint = f". If line {passed_over} is the header, remove the lines above it" if passed_over else ""
        raise BadLine(number, f"{missing(id_column, names, '--id-column')}{hint}")


def _names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [name for cell in cells if (name := cell.strip())]


def _is_header(
    names: list[str], titles: list[tuple[int, list[str]]], id_column: str, others: Sequence[str]
) -> bool:
    found = set(map(folded, names))
    if folded(id_column) not in found:
        return False
    # Below a line as wide as itself, this may be a row in which some value happens to be "id".
    below_a_row = any(len(title) >= max(2, len(names)) for _, title in titles)
    return not below_a_row or any(folded(other) in found for other in others)
