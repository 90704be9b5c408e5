"""Gauntlet's constants, fitted on random instances. docs/gauntlet.md shows their place in the rule."""

# Trials
MARGIN = 1.5  # the target lies this many standard errors, at the full allowance, above the champion
CREDITED = 0.85  # the share of the evidence asked for in earlier passes that need not be given again
ENOUGH = 0.5  # a challenger that is ahead takes over with this share of its allowance...
CLEARLY = 1.25  # ...or at a log likelihood ratio of this many times ln(allowance)
SURE = 8  # "surely" errs with probability e^-8, by Hoeffding's bound or, for small means, by Chernoff's
MOST_CAUTION = 1.5  # while no arm stands out, up to this much more evidence is asked

# Allowances
FIRST_ALLOWANCE = 20  # the first pass's...
LEAST_ORDERS = 4  # ...which is at least this many orders, as is a held arm's between passes
LAST_ALLOWANCE = 0.7  # the last pass's, as a share of the remaining pulls per arm
RISE = 1.35  # from pass to pass, ln(allowance) + shift grows by this factor: log log T passes
SHIFT, SHIFT_BY_CONTRAST, MOST_CONTRAST = 2, 1.5, 100  # shift = 2 + 1.5·ln(1 + contrast)
EARNED_PER_LOSS, EARNED_PER_PULL = 1 / 8, 1 / 16  # of √loss/variance, and at most of the evicted pulls
ARRIVALS_SHARE = 1 / 4  # of the pulls so far, among the arms that came since the pass began
RUNNER_UP = 0.15  # the second best arm's between passes, as a share of the span
FINALISTS = 6  # the challengers that have such a share

# Passes
PAUSE = 0.5  # a pass of allowance N is followed by another at this share of K·N pulls
SEARCH_COST = 0.2  # the most that reading may cost, as a share of variance × remaining pulls
ENDLESS_SPAN = 4.0  # without a horizon, the pulls to come are taken as this many times those made
HALF_LIFE_STEP = 1 / 16  # evidence fades in steps of this share of the half-life, and no order is larger

# Orders
FIRST_TRIALS = 16  # the trials that run at once from the start...
TRIALS_PER_SLOT, TRIALS_PER_PULL = 1 / 16, 1 / 32  # ...unless one of these gives more
LONE_SHARE = 1 / 16  # of the remaining pulls, for a champion that waits for its challengers' rewards
