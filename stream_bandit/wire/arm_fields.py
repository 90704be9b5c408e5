"""Reading a catalogue that was written for others: which field is the id, and which records are arms."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic_core import from_json

from stream_bandit.errors import InputError
from stream_bandit.wire.base import Rejected

_LONGEST = 1024
_MOST_CONDITIONS = 32


@dataclass(frozen=True)
class ArmFields:
    """Each field is an option. A dot in a field's name leads into an object."""

    id_field: str | None = None
    where: tuple[str, ...] = ()  # each FIELD=VALUE

    def __post_init__(self) -> None:
        if len(self.where) > _MOST_CONDITIONS or any(
            len(t) > _LONGEST for t in (self.id_field or "", *self.where)
        ):
            raise InputError(
                f"give at most {_MOST_CONDITIONS} --where, and {_LONGEST:,} characters in a field"
            )
        if self.id_field == "":
            raise InputError("--id-field is empty")
        for condition in self.where:
            path, equals, value = condition.partition("=")
            if not (path.strip() and equals) or path.rstrip()[-1] in "!<>" or value.startswith("="):
                raise InputError(f"--where {condition!r} is not FIELD=VALUE, such as in_stock=true")

    def __bool__(self) -> bool:
        return bool(self.id_field or self.where)

    def __str__(self) -> str:
        flags = [f"--id-field {self.id_field}"] * bool(self.id_field) + sorted(
            f"--where {c}" for c in self.where
        )
        return " ".join(flags) or "neither --id-field nor --where"

    @cached_property
    def _wanted(self) -> dict[str, list[str]]:
        wanted: dict[str, list[str]] = {}
        for path, _, value in (condition.partition("=") for condition in self.where):
            wanted.setdefault(path.strip(), []).append(value.strip())
        return wanted

    def matches(self, payload: dict[str, Any]) -> bool:
        """Every field must have one of the values given for it."""
        return all(
            any(_equals(_at(payload, path), value) for value in values)
            for path, values in self._wanted.items()
        )

    def identify(self, key: bytes | None, payload: dict[str, Any] | None) -> tuple[bytes | None, bool]:
        """The id that `id_field` gives, and whether the record says that the arm was deleted."""
        assert self.id_field
        if payload is None:
            return _id_in_key(key, self.id_field.rpartition(".")[2]), True
        found, deleted = _at(payload, self.id_field), False
        # A change-data envelope for a deletion has a null `after`, and the row under `before`.
        outer, after, inner = f".{self.id_field}".partition(".after.")
        if found is None and after and _at(payload, f"{outer}.after"[1:]) is None:
            found, deleted = _at(payload, f"{outer}.before.{inner}"[1:]), True
        if type(found) not in (str, int):
            raise Rejected("malformed", f"it has no text or whole number in --id-field {self.id_field}")
        return str(found).encode(), deleted

    def with_id(self, payload: dict[str, Any], arm: str) -> dict[str, Any]:
        """The payload, with the id where `identify` looks for it."""
        if not self.id_field:
            return payload
        if "." not in self.id_field:
            return payload | {self.id_field: arm}
        outer, _, inner = self.id_field.partition(".")
        within = payload.get(outer)
        return payload | {outer: ArmFields(inner).with_id(within if isinstance(within, dict) else {}, arm)}


def _at(value: object, path: str) -> object:
    """None where there is no such field. A name that itself holds dots is found too."""
    while isinstance(value, dict):
        if path in value:
            return value[path]
        name, dot, path = path.partition(".")
        if not dot:
            break
        value = value.get(name)
    return None


def _equals(found: object, wanted: str) -> bool:
    """A shell gives only text, and so does a CSV file, so `true` and `7` match with or without quotes."""
    if isinstance(found, str):
        return found == wanted or (wanted.lower() in ("true", "false") and found.lower() == wanted.lower())
    if found is None or isinstance(found, bool):
        return wanted.lower() == ("null" if found is None else str(found).lower())
    with suppress(ValueError):
        return (
            isinstance(found, int | float)
            and type(number := from_json(wanted)) is not bool
            and found == number
        )
    return False


def _id_in_key(key: bytes | None, name: str) -> bytes | None:
    """A null value has only its key, which is the id or, from Kafka Connect, an object that holds it."""
    if key and key.startswith(b"{"):
        with suppress(ValueError):
            fields = from_json(key)
            for found in (_at(fields, name), _at(fields, f"payload.{name}")):
                if type(found) in (str, int):
                    return str(found).encode()
    return key
