"""Decisions a second, beside an empty FastAPI handler on the same server.

    python -m benchmarks.gateway [--bootstrap-servers HOST:PORT]

Both servers are processes on loopback, loaded in turns so that a noisy machine slows them alike.
"""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click

from benchmarks.rig import Figure, Rig
from stream_bandit.broker.local import LocalBroker, free_port
from stream_bandit.broker.process import tethered
from stream_bandit.transport.base import Connection
from stream_bandit.transport.connect import connect
from stream_bandit.transport.topics import Topics
from stream_bandit.wire.pulls import encode_round

_KEY = "benchmark-key"
_REQUEST = (
    f"POST /v1/decide HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {_KEY}\r\nContent-Length: 0\r\n\r\n"
).encode()
_LENGTH = re.compile(rb"content-length: (\d+)")
_LEARNING = b'"learning":true'
_EMPTY_SERVER = """
import sys
from fastapi import FastAPI, Response
from stream_bandit_producers.gateway.listener import http_server, listen

app = FastAPI()

@app.post("/v1/decide")
async def empty() -> Response:
    return Response()

http_server(app).run([listen("127.0.0.1", int(sys.argv[1]), False)])
"""


def measure(
    bootstrap: str, orders: int = 1000, connections: int = 16, requests: int = 8000, turns: int = 7
) -> dict[str, float]:
    """Median rates over the turns. Every timed decision is a pull of one of `orders` open orders."""
    topics = Topics(f"bench-gateway-{uuid.uuid4().hex[:8]}")
    _send_orders(bootstrap, topics, orders)
    gateway = ["-m", "stream_bandit", "gateway", topics.name, "--bootstrap-servers", bootstrap]
    gateway += ["--api-key", _KEY, "--token-secret", uuid.uuid4().hex, "--log-level", "warning", "--port"]
    rates: dict[str, list[float]] = {"gateway": [], "empty": []}
    waits: dict[str, list[float]] = {"gateway": [], "empty": []}
    with _server(gateway, _LEARNING) as ours, _server(["-c", _EMPTY_SERVER], b"") as empty:
        for _ in range(turns):
            for name, port, wanted in (("empty", empty, b""), ("gateway", ours, _LEARNING)):
                began = time.perf_counter()
                taken = asyncio.run(_load(port, connections, requests // connections, wanted))
                rates[name].append(len(taken) / (time.perf_counter() - began))
                waits[name] += taken
    ours_per_s, empty_per_s = statistics.median(rates["gateway"]), statistics.median(rates["empty"])
    ours_s, empty_s = (statistics.quantiles(waits[name], n=100) for name in ("gateway", "empty"))
    return {
        "decisions_per_s": ours_per_s,
        "empty_per_s": empty_per_s,
        "ratio": ours_per_s / empty_per_s,
        "p50_ms": ours_s[49] * 1000,
        "p99_ms": ours_s[98] * 1000,
        "empty_p50_ms": empty_s[49] * 1000,
        "empty_p99_ms": empty_s[98] * 1000,
    }


def figures(rig: Rig) -> Iterator[Figure]:
    found = measure(rig.bootstrap, requests=rig.size(4000), turns=5)
    yield Figure("decisions", found["decisions_per_s"], "a second", "empty", found["empty_per_s"], least=0.6)
    for share in ("p50", "p99"):
        yield Figure(share, found[f"{share}_ms"], "ms", "empty", found[f"empty_{share}_ms"])


def _send_orders(bootstrap: str, topics: Topics, count: int) -> None:
    payload = json.dumps({"headline": "x" * 184}).encode()  # 200 bytes
    orders = [(f"{uuid.uuid4().hex[:16]}-{i}", f"arm-{i}", 10**9, payload) for i in range(count)]
    with closing(connect(Connection(bootstrap))) as transport:
        topics.ensure(transport)
        for value in encode_round(orders, int(time.time() + 3600) * 1000):
            transport.send(topics.pulls, value).wait()


@contextmanager
def _server(arguments: list[str], wanted: bytes) -> Iterator[int]:
    """Yields the port once the server gives the wanted answer."""
    port = free_port()
    with tethered([sys.executable, *arguments, str(port)], stdout=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 60
        while True:
            try:
                asyncio.run(_load(port, 1, 500, wanted))
                break
            except (ConnectionError, RuntimeError):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
        yield port


async def _load(port: int, connections: int, each: int, wanted: bytes) -> list[float]:
    """The seconds that each request took. Raw sockets, since an HTTP client would be the bottleneck."""
    waits: list[float] = []

    async def ask() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            for _ in range(each):
                began = time.perf_counter()
                writer.write(_REQUEST)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(_LENGTH.findall(head)[0]))
                waits.append(time.perf_counter() - began)
                if not head.startswith(b"HTTP/1.1 200") or wanted not in body:
                    raise RuntimeError(f"unexpected answer: {head + body!r}")

    async with asyncio.timeout(120):
        await asyncio.gather(*(ask() for _ in range(connections)))
    return waits


@click.command(help=__doc__)
@click.option("--bootstrap-servers", help="A broker to use, instead of starting one.")
def main(bootstrap_servers: str | None) -> None:
    with ExitStack() as stack:
        if bootstrap_servers is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            bootstrap_servers = stack.enter_context(LocalBroker(folder)).bootstrap
        click.echo(json.dumps({key: round(value, 2) for key, value in measure(bootstrap_servers).items()}))


if __name__ == "__main__":
    main()
