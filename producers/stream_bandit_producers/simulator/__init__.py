"""The reward simulator: serves orders and splits as the payloads say, and knows the true regret."""

from stream_bandit_producers.simulator.loop import Simulator
from stream_bandit_producers.simulator.options import SimulatorOptions

__all__ = ["Simulator", "SimulatorOptions"]
