"""Halving's constants, fitted on random instances. docs/search.md shows their place in the rule."""

# Noise
KNOWN_NOISE = 8  # the degrees of freedom below which the best arms are pulled again, only to measure it
POOLED_WEIGHT = 2  # an arm's own measure of it is mixed with this many degrees of freedom of the pooled one
CAUTION = 1.5  # an arm's merit is its mean less this many standard errors

# Trials
MARGIN = 1.5  # the target lies this many standard errors, at the full allowance, above the best merit
FIRST_EVIDENCE = 0.7  # the log likelihood ratio that ends a trial in the first pass...
LEAST_EVIDENCE, MOST_EVIDENCE = 0.3, 12.0  # ...and its bounds later, when the budget moves it
RESPONSE = 0.8  # it moves by this power of the ratio between what a trial may cost and what it did...
MOST_CHANGE = 4.0  # ...where that ratio counts as at most this
ALLOWANCE = 0.3  # the most pulls of a trial, per further pull of an average one and √(arms tried)

# Passes
FIRST_SHARE = 1 / 8  # of the horizon: the most arms in the first pass
GROWTH = 3.0  # a pass reads up to this many times the arms of all before it...
COMMITMENT = 0.7  # ...and this share of those that the budget seems to allow
LEAST_PASS = 0.03  # of the horizon: no pass begins for less

# The final
FINAL_SHARE, LEAST_FINAL_SHARE = 0.25, 0.02  # of the horizon, kept for it with much noise and with none
GUARDED = 0.5  # the part of that which a pass may never use
TIE = 0.5  # each gap counts as this many of the champion's standard errors wider
ROUNDS = 32  # a round has at least M/4 pulls, or the horizon over this
ORDERS = 32  # it is cut into about this many orders, so that several producers can share it

# Stopping early
STOP_NOISE, STOP_PULLS = 20, 3  # it takes this many degrees of freedom, and pulls of each arm
