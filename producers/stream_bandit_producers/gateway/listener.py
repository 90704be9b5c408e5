"""The listening socket, and uvicorn as the gateway runs it."""

import ipaddress
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stream_bandit.errors import InputError, StreamBanditError

MAX_HEADER_BYTES = 64 * 1024
#: A key of the request's scope, once reading its body cannot block.
BODY_ARRIVED = "stream_bandit.body_arrived"


def listen(host: str, port: int, may_be_public: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise InputError(f"--host {host!r} is not an address or a known name") from None
    if not may_be_public and not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(
            f"--host {host} would let anyone who can reach it send rewards. "
            "Set --api-key, or pass --allow-anonymous."
        )
    try:
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise StreamBanditError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another --port, or 0 for any free one."
        ) from error
    # Connections inherit this. asyncio would not set it, and each answer would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _BoundedHeaders(HttpToolsProtocol):
    """httptools would buffer headers without limit."""

    _buffered = 0

    def data_received(self, data: bytes) -> None:
        self._buffered += len(data)
        super().data_received(data)
        if self._buffered > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers are over {MAX_HEADER_BYTES:,} bytes")

    def on_body(self, body: bytes) -> None:
        self._buffered = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._buffered = 0
        self.scope[BODY_ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()


def http_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_BoundedHeaders,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than load balancers keep an idle connection
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
