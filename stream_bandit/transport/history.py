"""Reading NAME.history, one page at a time."""

import logging
from collections.abc import Callable, Iterator

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import OffsetOutOfRange, Record, TopicMissing, Transport
from stream_bandit.transport.scan import Scanner
from stream_bandit.wire.base import Rejected, parse
from stream_bandit.wire.history import HistoryPage, HistoryRow
from stream_bandit.wire.status import Status

log = logging.getLogger(__name__)


def read_history(
    transport: Transport,
    scanner: Scanner,
    topic: str,
    status: Status,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Iterator[HistoryPage]:
    """Each page of the status's run once. What the topic lacks of the status's totals is a row of no arm."""
    serial, views, reward, until = -1, 0, 0.0, None
    for page in filter(None, map(_parsed, _records(transport, scanner, topic, on_progress))):
        if page.run != status.run or page.serial <= serial:
            continue
        if page.views_before > views:
            end = page.rows[0][0] if page.rows else until or status.updated_at
            lacking = page.views_before - views, page.reward_before - reward
            page.rows.insert(0, HistoryRow(min(until or end, end), end, None, *lacking))
            page.views_before, page.reward_before = views, reward
        views = page.views_before + sum(row[3] for row in page.rows)
        reward = page.reward_before + sum(row[4] for row in page.rows)
        serial, until = page.serial, page.rows[-1][1] if page.rows else until
        yield page
    if status.pulls > views:
        end = status.updated_at
        row = HistoryRow(
            min(until or end, end), end, None, status.pulls - views, status.total_reward - reward
        )
        yield HistoryPage(
            run=status.run or "", serial=serial + 1, views_before=views, reward_before=reward, rows=[row]
        )


def _records(
    transport: Transport, scanner: Scanner, topic: str, on_progress: Callable[[float], None]
) -> Iterator[Record]:
    at = 0
    while True:
        try:
            start, end = transport.spans(topic)[0]
            for record in scanner.read(topic, 0, max(at, start), end):
                at = record.offset + 1
                on_progress((at - start) / (end - start))
                yield record
        except OffsetOutOfRange:
            continue  # retention overtook the read
        except TopicMissing:
            pass
        return


def _parsed(record: Record) -> HistoryPage | None:
    try:
        return parse(HistoryPage, record.value)
    except Rejected as rejected:
        if rejected.reason == "version":
            raise StreamBanditError(f"cannot read the history: {rejected}") from None
        log.warning("skipped the history record at offset %d: %s", record.offset, rejected)
        return None
