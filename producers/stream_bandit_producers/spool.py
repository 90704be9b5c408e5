"""Records kept in a temporary file, so that a whole catalogue is checked before any of it is published."""

import mmap
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np

from stream_bandit.errors import StreamBanditError


@contextmanager
def spooled(
    records: Iterable[tuple[bytes, bytes]], seed: int | None
) -> Iterator[Iterator[tuple[bytes, bytes]]]:
    """Read `records` to their end, then give them again, shuffled if there is a seed. Holds 24 bytes each."""
    with tempfile.TemporaryFile() as file:
        edges, at = array("q", [0]), 0  # where each key and each value starts
        try:
            for key, value in records:
                edges.append(at := at + file.write(key))
                edges.append(at := at + file.write(value))
            file.flush()
        except OSError as error:
            raise StreamBanditError(
                f"cannot keep the arms in {tempfile.gettempdir()}: {error.strerror}. "
                "TMPDIR names another folder."
            ) from None

        yield _read_back(file.fileno(), edges, seed)


def _read_back(file: int, edges: Sequence[int], seed: int | None) -> Iterator[tuple[bytes, bytes]]:
    count = len(edges) // 2
    order = range(count) if seed is None else map(int, np.random.default_rng(seed).permutation(count))
    # A mapping makes no system call, each of which would hand the interpreter to the client's thread.
    with mmap.mmap(file, 0, access=mmap.ACCESS_READ) if count else nullcontext(b"") as mapped:
        for index in order:
            start, middle, end = edges[2 * index : 2 * index + 3]
            yield mapped[start:middle], mapped[middle:end]
