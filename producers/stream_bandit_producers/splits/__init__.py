"""A replica's side of splits, with no I/O and no clock: the gateway and the simulator both serve them so."""

from stream_bandit_producers.splits.race import Page
from stream_bandit_producers.splits.replica import ShownArm, SplitReplica
from stream_bandit_producers.splits.views import CountedView

__all__ = ["CountedView", "Page", "ShownArm", "SplitReplica"]
