"""This machine's clock against the broker's, which shows only in the timestamp that it gives a record."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing

from stream_bandit.doctor.finding import Finding
from stream_bandit.transport.base import TopicSpec, Transport
from stream_bandit.transport.kafka.survey import ClusterSurvey
from stream_bandit.transport.scan import Scanner
from stream_bandit.transport.topics import Topics, unusable
from stream_bandit.wire.rewards import TICK

_WARNING_S, _FAULT_S = 2.0, 60.0
_SAMPLES = 3


def check_clock(
    transport: Transport, survey: ClusterSurvey, topics: Topics | None, create: bool
) -> Iterator[Finding]:
    """Ticks, which mean nothing but the time, go to the rewards topic, or else to a topic made for them."""
    scratch = f"stream-bandit.doctor-{secrets.token_hex(4)}"
    rights = survey.topic_rights([scratch, *([topics.rewards] if topics else [])])

    def may(topic: str, *operations: str) -> bool:
        return (granted := rights[topic]) is None or granted.issuperset(operations)

    rewards = transport.describe(topics.rewards) if topics and may(topics.rewards, "Read", "Write") else None
    if rewards and not unusable("rewards", rewards):
        yield _judged(*_lead(transport, rewards.name))
    elif create and may(scratch, "Create", "Read", "Write", "Delete"):
        try:
            transport.create([TopicSpec(scratch, 1, {"message.timestamp.type": "LogAppendTime"})])
            yield _judged(*_lead(transport, scratch))
        finally:
            transport.delete(scratch)
    else:
        remedy = "name an experiment that has started, with a login that may read and write its rewards"
        yield Finding("skipped", "there is no topic in which the broker could stamp a record", remedy)


def _lead(transport: Transport, topic: str) -> tuple[float, float]:
    """The seconds by which this machine is ahead, and how far that may be out."""
    samples = []
    with closing(Scanner(transport)) as scanner:
        for _ in range(_SAMPLES):
            before = time.time()
            offset = transport.send(topic, TICK, partition=0).wait()
            after = time.time()
            stamped = scanner.fetch(topic, 0, offset).records[0].timestamp / 1000
            samples.append(((before + after) / 2 - stamped, (after - before) / 2))
    return min(samples, key=lambda sample: sample[1])


def _judged(lead_s: float, margin_s: float) -> Finding:
    if abs(lead_s) - margin_s < _WARNING_S:
        return Finding("ok", f"within {abs(lead_s) + margin_s + 0.01:.2f} s of the broker's")
    return Finding(
        "warning" if abs(lead_s) - margin_s < _FAULT_S else "fault",
        f"this machine is {abs(lead_s):,.0f} s {'ahead of' if lead_s > 0 else 'behind'} the broker, "
        "so orders may seem expired, and an arm's older record may seem the newer",
        "keep both machines on NTP (on Linux: timedatectl set-ntp true)",
    )
