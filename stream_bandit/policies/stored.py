"""Declaring what a built-in policy keeps in a snapshot. A name that a release has stored never changes."""

from collections.abc import Callable, Iterable
from inspect import get_annotations
from typing import Any, ClassVar, NamedTuple, TypeVar

_Class = TypeVar("_Class", bound=type)


class StoredState(NamedTuple):
    types: dict[str, Any]
    columns: Callable[[Any], Iterable[str]]  # of a policy, which uses them all before its first order
    since: dict[str, int]  # the version that added an attribute or a column, if it was not the first


# Kept outside the classes, so that no name can collide with one in a user's policy.
DECLARED: dict[type, StoredState] = {}


def stored(
    columns: Callable[[Any], Iterable[str]] = lambda _: (), **since: int
) -> Callable[[_Class], _Class]:
    """Store the attributes that the class annotates. Those newer than a snapshot keep their defaults."""

    def declare(policy: _Class) -> _Class:
        annotated = get_annotations(policy).items()
        types = {name: kind for name, kind in annotated if getattr(kind, "__origin__", None) is not ClassVar}
        DECLARED[policy] = StoredState(types, columns, since)
        return policy

    return declare
