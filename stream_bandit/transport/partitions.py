"""Where Java's client puts a key. kafka-python agrees with it, and so does `feed` on either client."""


def java_partition(key: bytes, partitions: int) -> int:
    from kafka.partitioner import murmur2  # slow to import, and most topics have one partition

    return int(murmur2(key) & 0x7FFFFFFF) % partitions
