"""A digest of the candidates that is the same in every process, unlike `hash`, `repr` and pickles."""

import json
import re
from dataclasses import fields, is_dataclass
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Fingerprint:
    def __init__(self) -> None:
        self._digest = blake2b(digest_size=16)

    def add(self, candidate: object) -> None:
        self._digest.update(_text(candidate).encode(errors="backslashreplace") + b"\n")

    def __str__(self) -> str:
        return self._digest.hexdigest()


def _text(value: object) -> str:
    try:
        return repr(value) if type(value) in (int, float, str) else _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError):  # keys that JSON lacks, or a cycle
        return _ADDRESS.sub("", repr(value))


def _plain(value: Any) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(_text, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if code := getattr(value, "__code__", None):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__qualname__, code.co_consts, code.co_names, value.__defaults__, cells
    if hasattr(value, "co_consts"):  # the code of a nested function, whose text names its file and line
        return value.co_consts
    shown = repr(value)
    if is_dataclass(value) and not isinstance(value, type):
        return type(value).__name__, [getattr(value, field.name) for field in fields(value)]
    if shown == object.__repr__(value):
        names = getattr(value, "__dict__", None) or getattr(value, "__slots__", ())
        return type(value).__name__, {name: getattr(value, name, None) for name in names}
    return _ADDRESS.sub("", shown)


_ENCODER = json.JSONEncoder(default=_plain)
