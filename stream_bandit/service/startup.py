"""Taking an experiment over, and starting it afresh."""

import logging

from stream_bandit.service.config import RunConfig
from stream_bandit.service.links import Links
from stream_bandit.service.state import RunState
from stream_bandit.service.status import StatusWriter
from stream_bandit.service.store import StateStore, damaged
from stream_bandit.transport.status import read_status
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.status import Status

log = logging.getLogger(__name__)


def vet(config: RunConfig, links: Links) -> None:
    """Refuse what could not run, without disturbing a consumer that is running."""
    topics, transport = config.topics, links.transport
    topics.ensure(transport)
    saved = StateStore(transport, links.scanner, topics).load(config.limits)
    RunState(config, saved)
    if saved is None:
        status = read_status(transport, links.scanner, topics.status)
        if status and status.pulls and not transport.spans(topics.state)[0].end:
            raise damaged(topics.name, f"the topic {topics.state} was deleted after {status.pulls:,} pulls")


def take_over(config: RunConfig, links: Links) -> tuple[StateStore, RunState]:
    vet(config, links)
    topics = config.topics
    store = StateStore(links.transport, links.scanner, topics)
    store.claim()
    saved = store.load(config.limits)
    run = RunState(config, saved)
    if saved is None:
        run.ledger.position = links.transport.spans(topics.rewards)[0].end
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


def reset(topics: Topics, links: Links) -> None:
    """Forget the run and keep the arms. It reads no snapshot, so it also clears a damaged one."""
    topics.ensure(links.transport, ("state", "status"))
    store = StateStore(links.transport, links.scanner, topics)
    store.claim()
    store.write(None)
    store.trim(now=True)
    StatusWriter(links.transport, topics.status, store).publish(
        Status(epoch=store.epoch, updated_at=links.now_ms())
    )
