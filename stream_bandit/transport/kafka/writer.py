"""kafka-python's producer."""

import time
from typing import Any

from kafka import KafkaProducer, errors
from kafka.net.compat import KafkaNetClient

from stream_bandit.transport.kafka import tuning
from stream_bandit.transport.kafka.config import ClientSettings
from stream_bandit.transport.kafka.faults import REJECTIONS


def net_client(**config: Any) -> Any:
    """kafka-python drops `allow_auto_create_topics`, and would bring a deleted topic back, wrongly set up."""
    client = KafkaNetClient(**config)
    client.cluster.config["allow_auto_create_topics"] = False
    return client


class PythonWriter:
    def __init__(self, settings: ClientSettings, patience_s: float) -> None:
        codec = settings.properties.get("compression.type", "none")
        self._patience_s = patience_s
        self._producer = KafkaProducer(
            **settings.for_kafka_python(),
            kafka_client=net_client,
            metrics_enabled=False,
            enable_idempotence=True,
            linger_ms=0,
            batch_size=tuning.BATCH_BYTES,
            metadata_max_age_ms=tuning.METADATA_AGE_MS,
            max_request_size=tuning.RECORD_BYTES,
            compression_type=None if codec == "none" else codec,
            bootstrap_timeout_ms=patience_s * 1000,
            max_block_ms=patience_s * 1000,
            request_timeout_ms=int(patience_s * 900),
            delivery_timeout_ms=int(patience_s * 1000),
        )
        _survive_rejections(self._producer._transaction_manager)

    def learn(self, topic: str, partitions: int) -> None:
        deadline = time.monotonic() + self._patience_s
        while len(self._producer.partitions_for(topic)) < partitions:
            if time.monotonic() > deadline:
                raise errors.KafkaTimeoutError
            self._producer._metadata.request_update()  # nothing public refreshes a known topic
            time.sleep(0.02)

    def send(self, topic: str, value: bytes | None, key: bytes | None, partition: int | None) -> Any:
        return self._producer.send(topic, value, key, partition=partition)

    def done(self, ticket: Any) -> bool:
        return bool(ticket.is_done)

    def offset(self, ticket: Any, deadline: float) -> int:
        return int((ticket.value or ticket.get(max(deadline - time.monotonic(), 0))).offset)

    def broken(self) -> bool:
        return bool(self._producer._transaction_manager.has_error())

    def close(self) -> None:
        """`KafkaProducer.close` flushes first, and when that times out it raises and closes nothing."""
        self._producer._closed = True
        self._producer._sender.force_close()
        self._producer.close()


def _survive_rejections(manager: Any) -> None:
    """Left alone, one rejected record fails every other write with its error. A new producer id is enough."""
    classify = manager.classify_batch_error

    def lenient(error: Exception, *args: Any, **kwargs: Any) -> Any:
        if type(error) in REJECTIONS:
            return manager.ERROR_CLASS_NEEDS_PRODUCER_ID_RESET
        return classify(error, *args, **kwargs)

    manager.classify_batch_error = lenient
