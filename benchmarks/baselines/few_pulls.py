"""A policy that does no work of its own, so that a round's time is the engine's and the service's."""

from stream_bandit import Policy, Pull, Read


class FewPulls(Policy):
    def step(self, slots, stream):
        return Read(slots.free) if slots.free and not stream.pass_done else Pull(slots.held[:4], [10] * 4)
