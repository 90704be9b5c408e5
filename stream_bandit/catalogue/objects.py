"""JSON and JSON Lines, read an object at a time so that size costs no memory and a fault has a line."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from stream_bandit.catalogue.text import BadLine, BadValue, longest_row, shown, too_long
from stream_bandit.limits import Limits

_VISIBLE = re.compile(r"\S")
_BRACE_OR_STRING = re.compile(r'[{}]|"(?:[^"\\\n]|\\.)*+"?')
_LONGEST_TOKEN = len(r"\ud83d\ude00")
SHAPE = "JSON must be a list of objects or one object a line, each an arm"


def read_objects(pieces: Iterator[str], limits: Limits) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object, with the line on which it starts."""
    text = _JsonText(pieces, limits)
    while text.peek():
        if not text.take("["):
            yield text.object()
            continue
        while not text.take("]"):
            yield text.object()
            if not text.take(",") and text.peek() != "]":
                raise BadLine(text.line, "the list needs a ',' or its closing ']' here")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        names = sorted(name for name, _ in pairs)
        repeated = next(name for name, following in itertools.pairwise(names) if name == following)
        raise BadValue(f"the field {shown(repeated)} is given twice")
    return fields


class _JsonText:
    def __init__(self, pieces: Iterator[str], limits: Limits) -> None:
        self._pieces, self._limits = pieces, limits
        self._decode = json.JSONDecoder(object_pairs_hook=_unique).raw_decode
        self._text, self._at = "", 0
        self._next_line = self.line = 1  # `line` is that of the last piece read, which holds the position

    def peek(self) -> str:
        """The next visible character, or nothing at the end."""
        while not (found := _VISIBLE.search(self._text, self._at)):
            self._text, self._at = self._next_piece(), 0
            if not self._text:
                return ""
        self._at = found.start()
        return found[0]

    def take(self, char: str) -> bool:
        found = self.peek() == char
        self._at += found
        return found

    def object(self) -> tuple[int, dict[str, Any]]:
        if (first := self.peek()) != "{":
            raise BadLine(
                self.line, f"found {shown(first) if first else 'the end'} in place of an arm. {SHAPE}"
            )
        line = self.line
        while True:
            try:
                fields, self._at = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                self._complete(line, error)
            except RecursionError:
                raise BadLine(line, self._limits.exceeded("max_nesting", "it is nested too deep")) from None
            except ValueError as error:
                raise BadLine(
                    line, error if isinstance(error, BadValue) else "a number is too long"
                ) from None
            else:
                return line, fields

    def _complete(self, line: int, error: json.JSONDecodeError) -> None:
        """Read on if the object may only be cut short. No token spans lines, so other faults show at once."""
        left = len(self._text) - error.pos
        in_token = left <= _LONGEST_TOKEN or error.msg.startswith("Unterminated")
        cut_short = left <= 0 or (in_token and self._text[-1] not in "\r\n")
        if cut_short and len(self._text) - self._at > longest_row(self._limits):
            raise too_long(line, self._limits, SHAPE)
        if not (cut_short and self._read_towards_close()):
            at = line + self._text.count("\n", self._at, min(error.pos, len(self._text) - 1))
            where = f" on line {at}" if at != line else ""
            raise BadLine(line, f"this is not JSON: {error.msg.removesuffix(' at')}{where}") from None

    def _read_towards_close(self) -> bool:
        """Read until the object's braces close or its size doubles: decoding after each line is quadratic."""
        parts = [self._text[self._at :]]
        room, depth = len(parts[0]), _depth_after(parts[0], 0)
        while piece := self._next_piece():
            parts.append(piece)
            room, depth = room - len(piece), _depth_after(piece, depth)
            if room <= 0 or not depth or parts[-2][-1] not in "\r\n":
                break
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1

    def _next_piece(self) -> str:
        if piece := next(self._pieces, ""):
            self.line = self._next_line
            self._next_line += piece[-1] in "\r\n"
        return piece


def _depth_after(text: str, depth: int) -> int:
    """The braces left open, or 0 as soon as none is."""
    for token in _BRACE_OR_STRING.findall(text):
        if not (depth := depth + (token == "{") - (token == "}")):
            break
    return depth
