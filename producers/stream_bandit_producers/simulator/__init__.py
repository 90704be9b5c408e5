"""The reward simulator: serves orders from the distributions in their payloads, and knows the true regret."""

from stream_bandit_producers.simulator.behaviour import Behaviour
from stream_bandit_producers.simulator.loop import Simulator

__all__ = ["Behaviour", "Simulator"]
