"""Algorithms by name. Entries are text, so that listing them imports nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

from stream_bandit.errors import InputError

if TYPE_CHECKING:
    from stream_bandit.policies.base import Policy

ALGORITHMS = {
    "gauntlet": ".gauntlet.policy:Gauntlet",
    "split": ".split.policy:SplitPolicy",
    "halving": ".halving.policy:Halving",
    "ucb-lam": ".windowed.ucb_lam:UcbLam",
    "two-pass-ucb-lam": ".windowed.two_pass_ucb_lam:TwoPassUcbLam",
    "two-pass-hybrid": ".windowed.two_pass_hybrid:TwoPassHybrid",
    "ucb-m": ".windowed.ucb_m:UcbM",
    "etc": ".screening.etc:ExploreThenCommit",
    "successive-elimination": ".allocation.successive_elimination:SuccessiveElimination",
    "ucb1": ".allocation.ucb1:Ucb1",
    "thompson": ".allocation.thompson:Thompson",
    "kl-ucb": ".allocation.kl_ucb:KlUcb",
    "moss": ".allocation.moss:Moss",
    "streaming-elimination": ".screening.streaming_elimination:StreamingElimination",
    "constant-space": ".screening.constant_space:ConstantSpace",
}


def load_policy(algorithm: str) -> "type[Policy]":
    """The class for a registered name, or for `module:Class`."""
    from stream_bandit.policies.base import Policy

    module, _, name = ALGORITHMS.get(algorithm, algorithm).partition(":")
    if algorithm not in ALGORITHMS and not all(part.isidentifier() for part in (name, *module.split("."))):
        raise InputError(
            f"unknown algorithm {algorithm!r}: choose from {', '.join(ALGORITHMS)}, or module:Class"
        )
    try:
        found = getattr(import_module(module, __package__), name, None)
    except ImportError as error:
        raise InputError(
            f"cannot import {algorithm!r}: {error}. Put the module in this folder or on PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Policy)):
        raise InputError(f"{algorithm!r} is not a subclass of stream_bandit.Policy")
    return found
