"""Declaring experiments on the control topic, and reading those declarations."""

from contextlib import closing
from dataclasses import fields

from pydantic import TypeAdapter, ValidationError

from stream_bandit.errors import InputError
from stream_bandit.limits import Limits
from stream_bandit.policies.settings import Settings, stored_settings
from stream_bandit.service.config import RunConfig
from stream_bandit.transport.base import Record, TopicSpec, Transport
from stream_bandit.transport.scan import Scanner
from stream_bandit.transport.topics import CATALOGUE, Topics, check_name
from stream_bandit.wire.base import Rejected, parse
from stream_bandit.wire.control import Submission

# Also the most workers that can share the experiments.
_PARTITIONS = 32


def ensure_control(transport: Transport, topic: str, create: bool, replication_factor: int | None) -> None:
    check_name(topic, "a topic")
    if transport.describe(topic) is None:
        if not create:
            raise InputError(
                f"missing topic: {topic}. Drop --no-create-topics, or have it created with "
                f"{_PARTITIONS} partitions and cleanup.policy=compact."
            )
        transport.create([TopicSpec(topic, _PARTITIONS, CATALOGUE)], replication_factor)


def submit(transport: Transport, topic: str, config: RunConfig) -> None:
    submission = Submission(
        settings=stored_settings(config.settings),
        limits=vars(config.limits),
        arms_topic=config.topics.arms_topic,
        create_topics=config.topics.create,
        replication_factor=config.topics.replication_factor,
        order_timeout_ms=config.terms.order_timeout_ms,
        reward_wait_ms=config.terms.reward_wait_ms,
        default_reward=config.default_reward,
    )
    key = config.topics.name.encode()
    found = _whereabouts(transport, topic, key)
    home = max(found, key=found.__getitem__, default=None)
    _withdraw(transport, topic, key, found, keep=home)
    transport.send(topic, submission.model_dump_json().encode(), key, home).wait()


def cancel(transport: Transport, topic: str, name: str) -> None:
    key = name.encode()
    found = _whereabouts(transport, topic, key) if transport.describe(topic) else {}
    if not any(found.values()):
        raise InputError(f"{name} is not submitted on {topic}")
    _withdraw(transport, topic, key, found)


def _withdraw(
    transport: Transport, topic: str, key: bytes, found: dict[int, bool], keep: int | None = None
) -> None:
    for partition, live in found.items():
        if live and partition != keep:
            transport.send(topic, None, key, partition).wait()


def _whereabouts(transport: Transport, topic: str, key: bytes) -> dict[int, bool]:
    """Whether the key is live, for each partition that has it. Clients hash keys in different ways."""
    with closing(Scanner(transport)) as scanner:
        return {
            partition: record.value is not None
            for partition, span in transport.spans(topic).items()
            for record in scanner.read(topic, partition, *span)
            if record.key == key
        }


def read_submission(name: str, record: Record) -> RunConfig:
    """Raises `Rejected`."""
    found = parse(Submission, record.value)
    for given, kind in ((found.settings, Settings), (found.limits, Limits)):
        if unknown := given.keys() - {field.name for field in fields(kind)}:
            raise Rejected("malformed", f"{min(unknown)[:80]!r} is not one of its {kind.__name__.lower()}")
    try:
        return RunConfig(
            Topics(name, found.arms_topic, found.create_topics, found.replication_factor),
            TypeAdapter(Settings).validate_python(found.settings),
            found.order_timeout_ms / 1000,
            found.reward_wait_ms / 1000,
            found.default_reward,
            TypeAdapter(Limits).validate_python(found.limits),
        )
    except ValidationError as error:
        raise Rejected.of(error) from None
    except InputError as error:
        raise Rejected("malformed", str(error)) from None
