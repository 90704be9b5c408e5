"""Reading NAME.status."""

import logging
from collections.abc import Iterable
from contextlib import closing

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import OffsetOutOfRange, Record, Transport
from stream_bandit.transport.scan import Scanner
from stream_bandit.wire.base import Rejected, parse
from stream_bandit.wire.status import Status

log = logging.getLogger(__name__)


def newest_status(known: Status | None, records: Iterable[Record]) -> Status | None:
    """The highest epoch, then the latest: a stale or timed-out write may land last."""
    for record in records:
        try:
            status = parse(Status, record.value)
        except Rejected as rejected:
            if rejected.reason == "version":
                raise StreamBanditError(f"cannot read the status record: {rejected}") from None
            log.warning("skipped the status record at offset %d: %s", record.offset, rejected)
            continue
        if known is None or (status.epoch, status.updated_at) >= (known.epoch, known.updated_at):
            known = status
    return known


def read_status(transport: Transport, scanner: Scanner, topic: str) -> Status | None:
    while True:
        try:
            return newest_status(None, scanner.read(topic, 0, *transport.spans(topic)[0]))
        except OffsetOutOfRange:
            continue  # the owner trimmed the topic meanwhile


def status_if_any(transport: Transport, topic: str) -> Status | None:
    """None if the topic is missing too."""
    if transport.describe(topic) is None:
        return None
    with closing(Scanner(transport)) as scanner:
        return read_status(transport, scanner, topic)
