"""Telling an outage, which passes, from a refusal, which no retry will cure."""

import re

from kafka import errors

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.kafka.config import ClientSettings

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
    raise mismatch(settings, cause)


def mismatch(settings: ClientSettings, cause: str) -> StreamBanditError:
    return StreamBanditError(f"cannot connect to Kafka at {settings.servers}: {cause} (--kafka-config)")
