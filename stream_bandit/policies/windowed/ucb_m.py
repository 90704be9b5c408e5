"""UCB-M."""

from stream_bandit.policies.windowed.ucb_lam import UcbLam


class UcbM(UcbLam):
    """Windows of M(M + 2) pulls, doubled after each pass.

    Holds M arms, and makes at most ⌈log₂(1 + T/(h·M(M + 2)))⌉ passes of h windows.
    Chaudhuri and Kalyanakrishnan, arXiv 1901.08387.
    """

    def grown(self, budget: int) -> int:
        return 2 * budget
