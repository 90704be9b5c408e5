"""Every correction to kafka-python, each with its fault. None uses a private name.

tests/transport/test_workarounds.py shows each fault in the stock client, and fails once it is gone.
"""

from typing import Any

import google_crc32c
from kafka.net.compat import KafkaNetClient
from kafka.record import default_records


def use_fast_checksums() -> None:
    """It computes CRC-32C in Python, byte by byte, unless a package under the LGPL is installed."""
    default_records.calc_crc32c = lambda data: google_crc32c.value(bytes(data))


def net_client(**config: Any) -> Any:
    """It drops `allow_auto_create_topics`, and would bring a deleted topic back, wrongly set up."""
    client = KafkaNetClient(**config)
    client.cluster.config["allow_auto_create_topics"] = False
    return client
