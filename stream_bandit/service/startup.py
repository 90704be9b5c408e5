"""Taking an experiment over, and starting it afresh."""

import logging

from stream_bandit.service.config import RunConfig
from stream_bandit.service.shared_io import SharedIO
from stream_bandit.service.state import RunState
from stream_bandit.service.status import StatusWriter
from stream_bandit.service.store import StateStore, damaged
from stream_bandit.transport.status import read_status
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.status import Status

log = logging.getLogger(__name__)


def vet(config: RunConfig, io: SharedIO) -> None:
    """Refuse what could not run, without disturbing a consumer that is running."""
    topics, transport = config.topics, io.transport
    topics.ensure(transport)
    saved = StateStore(transport, io.scanner, topics).load(config.limits)
    RunState(config, saved)
    if saved is None:
        status = read_status(transport, io.scanner, topics.status)
        if status and status.pulls and not transport.spans(topics.state)[0].end:
            raise damaged(topics.name, f"the topic {topics.state} was deleted after {status.pulls:,} pulls")


def take_over(config: RunConfig, io: SharedIO) -> tuple[StateStore, RunState]:
    vet(config, io)
    topics = config.topics
    store = StateStore(io.transport, io.scanner, topics)
    store.claim()
    saved = store.load(config.limits)
    run = RunState(config, saved)
    if saved is None:
        run.ledger.position = io.transport.spans(topics.rewards)[0].end
        settings = config.settings
        log.info(
            "%s: starting %s with M = %d, seed %d",
            topics.name,
            settings.algorithm,
            settings.memory,
            settings.seed,
        )
    else:
        log.info(
            "%s: resuming at %d pulls, in pass %d",
            topics.name,
            run.view.pulls,
            run.view.passes,
        )
    store.write(run.save())
    store.trim(now=True)
    return store, run


def reset(topics: Topics, io: SharedIO) -> None:
    """Forget the run and keep the arms. It reads no snapshot, so it also clears a damaged one."""
    topics.ensure(io.transport, ("state", "status"))
    store = StateStore(io.transport, io.scanner, topics)
    store.claim()
    store.write(None)
    store.trim(now=True)
    StatusWriter(io.transport, topics.status, store).publish(
        Status(epoch=store.epoch, updated_at=io.now_ms())
    )
