"""Telling an outage, which passes, from a refusal, which no retry will cure."""

import re
import socket
import ssl
from contextlib import suppress

from kafka import errors

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.kafka.config import ClientSettings

_PROBE_S = 0.5
# Two requests that any broker understands, as they go on the wire: ApiVersions 0, and Metadata 1 of no topic.
_API_VERSIONS = bytes.fromhex("0000000a 0012 0000 00000001 ffff")
_METADATA = bytes.fromhex("0000000e 0003 0001 00000002 ffff 00000000")
_DENIED = "the cluster's ACLs deny it"
#: What a broker holds against one record or topic, rather than against the client.
REJECTIONS = {
    errors.MessageSizeTooLargeError: "the record is too large",
    errors.RecordListTooLargeError: "the record is too large",
    errors.InvalidRecordError: "the broker found the record invalid (a compacted topic needs a key)",
    errors.InvalidTimestampError: "the broker's clock and this machine's differ too much",
    errors.TopicAuthorizationFailedError: _DENIED,
}
# The broker has lost track of a producer, which a new one cures.
_FORGOTTEN = (
    errors.OutOfOrderSequenceNumberError,
    errors.UnknownProducerIdError,
    errors.InvalidProducerEpochError,
    errors.UnknownError,
)


def is_final(error: Exception) -> bool:
    """Whether the same write would fail again."""
    return isinstance(error, errors.BrokerResponseError) and not isinstance(
        error, (errors.RetriableError, *_FORGOTTEN)
    )


def refusal(action: str, error: Exception) -> StreamBanditError:
    """`action` completes "cannot …" and names the topic or group."""
    cause = _DENIED if isinstance(error, errors.AuthorizationError) else REJECTIONS.get(type(error), error)
    return StreamBanditError(f"cannot {action}: {cause}")


def check_login(settings: ClientSettings, error: Exception) -> None:
    """Raise if the error shows that the two sides do not accept each other."""
    get, text = settings.properties.get, str(error)
    if isinstance(error, errors.SaslAuthenticationFailedError):
        cause = f"authentication failed for {get('sasl.username')}: wrong sasl.username or sasl.password"
    elif isinstance(error, errors.UnsupportedSaslMechanismError):
        cause = f"it does not offer sasl.mechanism={get('sasl.mechanism')}"
    elif isinstance(error, errors.IllegalSaslStateError):
        cause = "this port does not use SASL: check security.protocol"
    elif match := re.search(r"certificate verify failed: (.*?)\.? \(_ssl", text):
        remedy = "use the name on it" if "mismatch" in text else "is its CA in ssl.ca.location?"
        cause = f"its TLS certificate is not trusted ({match[1]}): {remedy}"
    elif re.search(r"ALERT_(CERTIFICATE|BAD_CERTIFICATE|UNKNOWN_CA)", text):
        cause = "it wants a TLS client certificate that it trusts: check ssl.certificate.location"
    else:
        return
    raise _mismatch(settings, cause)


def check_protocol(settings: ClientSettings, address: tuple[str, int]) -> None:
    """A broker hangs up on the wrong protocol without a word, so ask the same port in the other ways."""
    with suppress(OSError), socket.create_connection(address, _PROBE_S) as plain:
        plain.sendall(_API_VERSIONS)
        reply = plain.recv(8, socket.MSG_WAITALL)
        if settings.tls and reply[4:] == _API_VERSIONS[8:12]:
            raise _mismatch(settings, "this port does not use TLS: check security.protocol")
        if not settings.tls and reply.startswith(b"\x15\x03"):  # a TLS alert
            raise _mismatch(settings, "this port expects TLS: set security.protocol to SSL or SASL_SSL")
    try:
        # Twice, since a broker that dies between the two requests looks the same.
        if not settings.sasl and _wants_login(settings, address) and _wants_login(settings, address):
            raise _mismatch(settings, "this port expects SASL: check security.protocol")
    except ssl.SSLError as error:
        check_login(settings, error)
    except OSError:
        pass


def _wants_login(settings: ClientSettings, address: tuple[str, int]) -> bool:
    with socket.create_connection(address, _PROBE_S) as plain:
        peer = settings.tls.wrap_socket(plain, server_hostname=address[0]) if settings.tls else plain
        with peer, peer.makefile("rb") as replies:
            peer.sendall(_API_VERSIONS)
            if not replies.read(min(int.from_bytes(replies.read(4)), 65536)):
                return False
            peer.sendall(_METADATA)
            return not replies.read(4)


def _mismatch(settings: ClientSettings, cause: str) -> StreamBanditError:
    return StreamBanditError(f"cannot connect to Kafka at {settings.servers}: {cause} (--kafka-config)")
