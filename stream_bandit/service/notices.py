"""The warnings in a run's status. Each is worked out afresh, and names its remedy."""

from collections.abc import Iterator

from stream_bandit.service.config import RunConfig
from stream_bandit.service.state import RunState
from stream_bandit.wire.status import LATE_SHARE_WARNING, Notice

# How long a fault is told of after it was last seen, on the rewards topic's clock.
_SHOWN_MS = {"out_of_range": 86_400_000, "too_many_ranges": 86_400_000, "clock": 600_000}


def notices(config: RunConfig, run: RunState, late_share: float) -> Iterator[Notice]:
    yield from run.engine.notices()
    if late_share > LATE_SHARE_WARNING:
        yield Notice(
            "late_rewards",
            f"{late_share:.0%} of recent rewards came late (or twice) and were dropped, so clicks may count "
            "as none: raise --reward-wait",
        )
    if (split := run.view.newest_split) and 0 < split.fraction < 1:
        yield Notice(
            "thinning",
            f"only {100 * split.fraction:.2g}% of views are learned from, since more rewards would wait than "
            "fit: shorten --reward-wait, or raise --max-ranges",
        )
    yield from _troubles(config, run)


def _troubles(config: RunConfig, run: RunState) -> Iterator[Notice]:
    recent = {kind for kind, at in run.ledger.troubles.items() if run.ledger.read_at - at < _SHOWN_MS[kind]}
    refused, (low, high) = run.rejections.counts["rewards"], config.settings.reward_range
    if "out_of_range" in recent and not config.clip_rewards:
        yield Notice(
            "out_of_range",
            f"{refused['out_of_range']:,} rewards lay outside --reward-range {low:g},{high:g} and were "
            "dropped, so the best arms may look worst: add --clip-rewards, or reset with a wider range",
        )
    if "too_many_ranges" in recent:
        yield Notice(
            "too_many_ranges",
            f"{refused['too_many_ranges']:,} reports were dropped for lack of room: raise --max-ranges",
        )
    if "clock" in recent:
        yield Notice(
            "clock",
            "a reward producer finds orders expired as they arrive: set its clock and the consumer's right, "
            "or raise --order-timeout",
        )
