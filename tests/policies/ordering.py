"""The registered algorithms that send orders. Those that share out traffic are tested on a site."""

from stream_bandit.policies.registry import ALGORITHMS, load_policy
from stream_bandit.policies.traffic import TrafficPolicy

ORDERING = [name for name in ALGORITHMS if not issubclass(load_policy(name), TrafficPolicy)]
SPLITTING = [name for name in ALGORITHMS if name not in ORDERING]
