"""The signed token that ties a reward to the decision that earned it."""

import hmac
import os
from typing import NamedTuple


class ServedPull(NamedTuple):
    order: str
    seq: int
    by: str


class Forged(ValueError):
    """The token was not signed with this secret for this experiment."""


class Tokens:
    """Writes `KIND.BY.SEQ.ORDER.SIGNATURE`. A token holds all that its reward needs, so nothing is stored.

    KIND is `p` for a pull and `n` for a decision that is not learned from; a new layout needs a new letter.
    ORDER is in hexadecimal, since an order's id may be any text and tokens travel in URLs.
    """

    def __init__(self, secret: str, experiment: str) -> None:
        self._key = hmac.digest(os.fsencode(secret), f"stream-bandit token {experiment}".encode(), "sha256")

    def for_pull(self, pull: ServedPull) -> bytes:
        return self._sign(f"p.{pull.by}.{pull.seq}.{pull.order.encode().hex()}".encode())

    def for_other(self, tag: str, serial: int) -> bytes:
        """`tag` and `serial` only make it unique, for applications that file their views by token."""
        return self._sign(f"n.{tag}.{serial}.".encode())

    def read(self, token: str) -> ServedPull | None:
        """The token's pull, or None if its decision is not learned from."""
        if not token.isascii():
            raise Forged
        claim = token.rpartition(".")[0]
        if not hmac.compare_digest(self._sign(claim.encode()), token.encode()):
            raise Forged
        kind, by, seq, order = claim.split(".")
        return ServedPull(bytes.fromhex(order).decode(), int(seq), by) if kind == "p" else None

    def _sign(self, claim: bytes) -> bytes:
        return b"%b.%b" % (claim, hmac.digest(self._key, claim, "sha256")[:16].hex().encode())
