"""Topics and offsets, over connections that never carry a fetch, so that nothing here waits behind one."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from kafka import errors
from kafka.future import Future
from kafka.protocol.admin import CreateTopicsRequest, DeleteRecordsRequest, DescribeConfigsRequest
from kafka.protocol.consumer import IsolationLevel, ListOffsetsRequest, OffsetSpec

from stream_bandit.transport.base import OffsetOutOfRange, Span, TopicMissing, TopicSpec, Unreachable
from stream_bandit.transport.kafka.config import ClientSettings
from stream_bandit.transport.kafka.faults import check_login, refusal
from stream_bandit.transport.kafka.link import Link
from stream_bandit.transport.kafka.probe import check_protocol

log = logging.getLogger(__name__)
T = TypeVar("T")

_RETRY_S = 0.05
_SLICE_S = 0.2  # how soon a waiting call notices `close`
_TOPIC_RESOURCE = 2


class Admin:
    def __init__(self, settings: ClientSettings) -> None:
        self._settings = settings
        self._link = Link(settings)
        self._lock = threading.Lock()
        self._closed = False
        self._deadline = 0.0
        self._failed_at: tuple[str, int] | None = None
        #: Each topic's number of partitions when last seen.
        self.sizes: dict[str, int] = {}

    def topics(self) -> list[str]:
        def step() -> list[str]:
            return sorted(t.name for t in self._metadata(None).topics if not t.is_internal)

        return self._retry("list the topics", step)

    def size(self, topic: str, timeout_s: float | None = None) -> int:
        return self._retry(f"describe {topic}", lambda: len(self._leaders(topic)), timeout_s)

    def describe(self, topic: str) -> TopicSpec | None:
        def step() -> TopicSpec:
            partitions = len(self._leaders(topic))
            request = DescribeConfigsRequest(resources=[(_TOPIC_RESOURCE, topic, None)])
            [result] = self._ask(request, self._link.any_node()).results
            _check(result.error_code, errors.TopicAuthorizationFailedError)
            return TopicSpec(
                topic, partitions, {c.name: c.value for c in result.configs if c.value is not None}
            )

        try:
            return self._retry(f"describe {topic}", step)
        except TopicMissing:
            return None

    def create(self, specs: Sequence[TopicSpec], replication_factor: int | None) -> None:
        if missing := [spec for spec in specs if self.describe(spec.name) is None]:
            names = ", ".join(spec.name for spec in missing)
            self._retry(f"create {names}", lambda: self._create(missing, replication_factor))
        for spec in specs:
            self._await_leaders(spec.name)

    def spans(self, topic: str) -> dict[int, Span]:
        return self._retry(f"read the offsets of {topic}", lambda: self._spans(topic))

    def trim(self, topic: str, partition: int, before: int) -> None:
        def step() -> None:
            request = DeleteRecordsRequest(
                topics=[(topic, [(partition, before)])], timeout_ms=self._left_ms()
            )
            [result] = self._ask(request, self._leaders(topic)[partition]).topics[0].partitions
            if result.error_code == errors.OffsetOutOfRangeError.errno:
                raise OffsetOutOfRange(topic, partition, before)
            _check(result.error_code)

        self._retry(f"delete records of {topic}", step)

    def live(self) -> ClientSettings:
        """The settings, with the brokers last listed: one mute bootstrap server would stall a new client."""
        listed = ",".join(_text((broker.host, broker.port)) for broker in self._link.cluster.brokers())
        return replace(self._settings, servers=listed or self._settings.servers)

    def close(self) -> None:
        self._closed = True
        with self._lock:
            self._link.close()

    def _leaders(self, topic: str) -> dict[int, int]:
        [found] = self._metadata([topic]).topics
        if found.error_code == errors.UnknownTopicOrPartitionError.errno:
            self.sizes.pop(topic, None)
            raise TopicMissing(topic)
        _check(found.error_code)
        self.sizes[topic] = len(found.partitions)
        return {partition.partition_index: partition.leader_id for partition in found.partitions}

    def _spans(self, topic: str) -> dict[int, Span]:
        led = defaultdict(list)
        for partition, leader in self._leaders(topic).items():
            led[leader].append(partition)
        offsets = defaultdict(list)
        for edge in (OffsetSpec.EARLIEST, OffsetSpec.LATEST):  # in this order, a start cannot pass its end
            for leader, partitions in led.items():
                request = ListOffsetsRequest(
                    replica_id=-1,
                    isolation_level=IsolationLevel.READ_COMMITTED,
                    topics=[(topic, [(partition, -1, edge) for partition in partitions])],
                )
                for result in self._ask(request, leader).topics[0].partitions:
                    _check(result.error_code)
                    offsets[result.partition_index].append(result.offset)
        return {partition: Span(*offsets[partition]) for partition in sorted(offsets)}

    def _create(self, specs: Sequence[TopicSpec], replication_factor: int | None) -> None:
        topics: list[Any] = [
            (s.name, s.partitions, replication_factor or -1, [], list(s.config.items())) for s in specs
        ]
        controller = self._metadata([]).controller_id
        for result in self._ask(
            CreateTopicsRequest(topics=topics, timeout_ms=self._left_ms()), controller
        ).topics:
            _check(result.error_code, errors.TopicAlreadyExistsError, detail=result.error_message)

    def _await_leaders(self, topic: str) -> None:
        def step() -> None:
            try:
                self._spans(topic)
            except TopicMissing:  # the controller's news has yet to reach this broker
                raise errors.LeaderNotAvailableError(topic) from None

        self._retry(f"create {topic}", step)

    def _retry(self, action: str, step: Callable[[], T], timeout_s: float | None = None) -> T:
        """Repeat `step`, one thread at a time, for as long as its failures may pass."""
        deadline = time.monotonic() + 0.9 * (timeout_s or self._settings.timeout_s)
        cause, probe_at = "", 0.0
        while (left_s := deadline - time.monotonic()) > 0 and self._lock.acquire(timeout=left_s):
            try:
                self._check_open()
                self._deadline, self._failed_at = deadline, None
                return step()
            except (errors.KafkaError, OSError) as error:
                check_login(self._settings, error)
                if not self._failed_at and not isinstance(error, errors.RetriableError):
                    raise refusal(action, error) from None
                if not isinstance(error, errors.NodeNotReadyError):  # which only means "backing off"
                    cause = self._cause(error)
                    log.debug("cannot %s yet%s", action, cause)
                    if self._failed_at and probe_at < time.monotonic() < deadline - 1:
                        check_protocol(self._settings, self._failed_at)
                        probe_at = time.monotonic() + 1
            finally:
                self._lock.release()
            time.sleep(_RETRY_S)
        raise Unreachable(f"Kafka is unreachable at {self._settings.servers}{cause}")

    def _cause(self, error: Exception) -> str:
        text = (
            str(error).replace("KafkaConnectionError: ", "").replace("111 ECONNREFUSED", "connection refused")
        )
        if self._failed_at and _text(self._failed_at) not in self._settings.servers.split(","):
            return f" (it advertises {_text(self._failed_at)}: {text})"
        return f" ({text})"

    def _ask(self, request: Any, node: Any) -> Any:
        if node == -1:
            raise errors.LeaderNotAvailableError
        return self._wait(node, self._link.send(request, node), self._deadline)

    def _metadata(self, topics: list[str] | None) -> Any:
        others = "," in self._settings.servers or len(self._link.cluster.brokers()) > 1
        share_s = self._settings.timeout_s / (3 if others else 1)  # a mute broker must leave them some time
        return self._wait(*self._link.metadata(topics), min(self._deadline, time.monotonic() + share_s))

    def _wait(self, node: Any, future: Future, deadline: float) -> Any:
        while not future.is_done and time.monotonic() < deadline:
            self._check_open()
            self._link.run([future], min(deadline, time.monotonic() + _SLICE_S))
        if future.succeeded():
            return future.value
        error = future.exception or errors.KafkaConnectionError("no answer")
        self._failed_at = self._link.address(node)
        self._link.hang_up(node)
        raise error

    def _left_ms(self) -> int:
        return max(int((self._deadline - time.monotonic()) * 1000), 1)

    def _check_open(self) -> None:
        if self._closed:
            raise Unreachable(f"the connection to {self._settings.servers} was closed")


def _text(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _check(code: int, *harmless: type, detail: str | None = None) -> None:
    kind = errors.for_code(code)
    if kind is not errors.NoError and kind not in harmless:
        raise kind(detail) if detail else kind()
