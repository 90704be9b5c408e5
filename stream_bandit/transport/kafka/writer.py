"""kafka-python's producer."""

import time
from typing import Any

from kafka import KafkaProducer, errors

from stream_bandit.transport.kafka import tuning, workarounds
from stream_bandit.transport.kafka.config import ClientSettings
from stream_bandit.transport.kafka.link import net_client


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
        workarounds.survive_rejections(self._producer)

    def learn(self, topic: str, partitions: int) -> None:
        deadline = time.monotonic() + self._patience_s
        while len(self._producer.partitions_for(topic)) < partitions:
            if time.monotonic() > deadline:
                raise errors.KafkaTimeoutError
            workarounds.refresh_partitions(self._producer)
            time.sleep(0.02)

    def send(self, topic: str, value: bytes | None, key: bytes | None, partition: int | None) -> Any:
        return self._producer.send(topic, value, key, partition=partition)

    def done(self, ticket: Any) -> bool:
        return bool(ticket.is_done)

    def offset(self, ticket: Any, deadline: float) -> int:
        return int((ticket.value or ticket.get(max(deadline - time.monotonic(), 0))).offset)

    def broken(self) -> bool:
        return workarounds.is_broken(self._producer)

    def close(self) -> None:
        workarounds.close_at_once(self._producer)
