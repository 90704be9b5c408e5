"""Every use of kafka-python's private names, each with the fault that it works around.

tests/transport/test_workarounds.py shows each fault in the stock client, and fails once it is gone.
Only kafka-python's own producer comes here: the confluent client does not.
"""

from typing import Any

from kafka import KafkaProducer

from stream_bandit.transport.kafka.faults import REJECTIONS


def survive_rejections(producer: KafkaProducer) -> None:
    """One rejected record fails every other write with its error, though a new producer id is enough."""
    manager = producer._transaction_manager
    classify = manager.classify_batch_error

    def lenient(error: Exception, *args: Any, **kwargs: Any) -> Any:
        if type(error) in REJECTIONS:
            return manager.ERROR_CLASS_NEEDS_PRODUCER_ID_RESET
        return classify(error, *args, **kwargs)

    manager.classify_batch_error = lenient


def is_broken(producer: KafkaProducer) -> bool:
    """After a fatal error a producer fails every write, and nothing public says that it will."""
    return bool(producer._transaction_manager.has_error())


def refresh_partitions(producer: KafkaProducer) -> None:
    """`partitions_for` answers from a cache, and nothing public refreshes a known topic."""
    producer._metadata.request_update()


def close_at_once(producer: KafkaProducer) -> None:
    """`close` flushes first, and when that times out it raises and closes nothing."""
    producer._closed = True
    producer._sender.force_close()
    producer.close()
