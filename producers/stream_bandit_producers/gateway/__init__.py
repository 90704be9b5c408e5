"""The HTTP reward producer: it turns an application's views into pulls, and its clicks into rewards.

One process, a `replica`, serves any number of experiments with four threads:

- HTTP: `routes` finds the experiment, `checks` and `bodies` refuse bad requests, and `answers` does the rest.
- `following` reads every topic over one reader, through a `reading` for each experiment and `catalogues`.
- The two `writers` send views and rewards.

They meet in the table of `experiments`, under its lock. There, `decider` chooses arms, with no I/O.
"""
