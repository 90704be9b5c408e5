"""Finding out why a broker hung up, over a plain socket.

A broker hangs up on the wrong protocol without a word. It does say why it refuses a login, but
kafka-python drops an answer that arrives together with the end of the connection.
"""

import socket
from contextlib import suppress
from typing import Any

from kafka import errors
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.metadata import ApiVersionsRequest, MetadataRequest
from kafka.protocol.parser import KafkaProtocol
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from stream_bandit.transport.kafka.config import ClientSettings
from stream_bandit.transport.kafka.faults import check_login, mismatch

_PROBE_S = 0.5
_API_VERSIONS = bytes.fromhex("0000000a 0012 0000 00000001 ffff")  # a request that any broker understands


def check_protocol(settings: ClientSettings, address: tuple[str, int]) -> None:
    """Raise if this port and these settings do not go together."""
    with suppress(OSError), socket.create_connection(address, _PROBE_S) as plain:
        plain.sendall(_API_VERSIONS)
        reply = plain.recv(8, socket.MSG_WAITALL)
        if settings.tls and reply[4:] == _API_VERSIONS[8:12]:
            raise mismatch(settings, "this port does not use TLS: check security.protocol")
        if not settings.tls and reply.startswith(b"\x15\x03"):  # a TLS alert
            raise mismatch(settings, "this port expects TLS: set security.protocol to SSL or SASL_SSL")
    try:
        if settings.sasl:
            _log_in(settings, address)
        # Twice, since a broker that dies between the two requests looks the same.
        elif _wants_login(settings, address) and _wants_login(settings, address):
            raise mismatch(settings, "this port expects SASL: check security.protocol")
    except (OSError, errors.KafkaError) as error:
        check_login(settings, error)


def _wants_login(settings: ClientSettings, address: tuple[str, int]) -> bool:
    with _connect(settings, address) as peer:
        _ask(peer, ApiVersionsRequest[0]())
        try:
            _ask(peer, MetadataRequest[1](topics=[]))
        except errors.KafkaConnectionError:
            return True
        return False


def _log_in(settings: ClientSettings, address: tuple[str, int]) -> None:
    name = settings.properties["sasl.mechanism"]
    login = get_sasl_mechanism(name)(host=address[0], **settings.for_kafka_python())
    with _connect(settings, address) as peer:
        _ask(peer, SaslHandshakeRequest[1](mechanism=name))
        while not login.is_done():
            login.receive(_ask(peer, SaslAuthenticateRequest[0](login.auth_bytes())).auth_bytes)


def _connect(settings: ClientSettings, address: tuple[str, int]) -> socket.socket:
    plain = socket.create_connection(address, _PROBE_S)
    return settings.tls.wrap_socket(plain, server_hostname=address[0]) if settings.tls else plain


def _ask(peer: socket.socket, request: Any) -> Any:
    protocol = KafkaProtocol()
    protocol.send_request(request)
    peer.sendall(protocol.send_bytes())
    while data := peer.recv(65536):
        for _, reply in protocol.receive_bytes(data):
            if code := getattr(reply, "error_code", 0):
                raise errors.for_code(code)()
            return reply
    raise errors.KafkaConnectionError("socket disconnected")
