"""The reward producer that serves each pull with a call of a user's function."""

from stream_bandit_producers.caller.loop import Caller
from stream_bandit_producers.caller.serving import CallOptions

__all__ = ["CallOptions", "Caller"]
