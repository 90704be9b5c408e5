"""`python -m tests.faults orders|splits FIRST LAST` runs a range of seeds."""

import logging
import sys
from collections import Counter
from contextlib import suppress

from tests.faults.orders import OrderWorld
from tests.faults.splits import SplitWorld
from tests.faults.world import simulate

logging.disable()
kind, first, last = sys.argv[1:]
faults = Counter()
with suppress(KeyboardInterrupt):
    for seed in range(int(first), int(last) + 1):
        faults += simulate({"orders": OrderWorld, "splits": SplitWorld}[kind], seed)
        passed = seed
print(f"seeds {first} to {passed} passed; faults: {dict(faults)}")
