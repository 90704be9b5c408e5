"""--kafka-config: librdkafka's properties, checked once and handed to either client.

No message here quotes a line of the file, or a value that might be a secret.
"""

import logging
import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stream_bandit.errors import InputError
from stream_bandit.transport.base import Connection
from stream_bandit.transport.kafka import tuning

log = logging.getLogger(__name__)

_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
    "compression.codec": "compression.type",
}
_CHOICES = {
    "security.protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl.mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
    "ssl.endpoint.identification.algorithm": ("https", "none"),
    "enable.ssl.certificate.verification": ("true", "false"),
    "compression.type": ("none", "gzip", "snappy", "lz4", "zstd"),
}
_FILES = ("ssl.ca.location", "ssl.certificate.location", "ssl.key.location")
_TEXT = ("bootstrap.servers", "client.id", "sasl.username", "sasl.password", "ssl.key.password")
_KEYS = (*_CHOICES, *_FILES, *_TEXT)
# Common in files shared with other programs, but ours to set: records could be lost or read twice otherwise.
_OURS = re.compile(
    r"acks|request\.required\.acks|enable\.idempotence|group\.id|auto\.offset\.reset|enable\.auto\.commit"
    r"|isolation\.level|linger\.ms|(session|request|socket|message)\.timeout\.ms|heartbeat\.interval\.ms"
)
_ADDRESS = re.compile(
    r"(?:\w+://)?(\[[0-9A-Fa-f:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::(\d{1,5}))?", re.A
)


@dataclass(frozen=True)
class ClientSettings:
    servers: str
    timeout_s: float
    properties: Mapping[str, str] = field(repr=False)
    tls: ssl.SSLContext | None

    @property
    def sasl(self) -> bool:
        return self.properties["security.protocol"].startswith("SASL")

    def for_kafka_python(self) -> dict[str, Any]:
        get = self.properties.get
        return {
            "bootstrap_servers": self.servers,
            "client_id": get("client.id"),
            "security_protocol": get("security.protocol"),
            "ssl_context": self.tls,
            "sasl_mechanism": get("sasl.mechanism"),
            "sasl_plain_username": get("sasl.username"),
            "sasl_plain_password": get("sasl.password"),
            "reconnect_backoff_max_ms": tuning.RECONNECT_MS,
            "receive_message_max_bytes": 100_000_000,
        }


def read_settings(connection: Connection) -> ClientSettings:
    path = connection.kafka_config
    try:
        properties = {"security.protocol": "PLAINTEXT", "client.id": "stream-bandit"}
        properties |= _read(path) if path else {}
        _check_security(properties)
        tls = _tls(properties) if properties["security.protocol"].endswith("SSL") else None
    except InputError as error:
        raise InputError(f"--kafka-config {path}: {error}") from None
    if certificate := properties.get("ssl.certificate.location"):
        properties.setdefault("ssl.key.location", certificate)  # one file may hold both
    in_file = properties.pop("bootstrap.servers", None)
    servers = connection.bootstrap_servers or in_file or "localhost:9092"
    if "@" in servers:  # before splitting, as a password may hold commas
        raise InputError("a bootstrap server is a plain HOST:PORT: a login goes in --kafka-config")
    return ClientSettings(
        ",".join(map(_address, servers.strip(", ").split(","))), connection.timeout_s, properties, tls
    )


def _address(text: str) -> str:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or not 0 < int(match[2] or 9092) < 65536:
        raise InputError(f"the bootstrap server {text[:80]!r} is not a plain HOST:PORT")
    return f"{match[1]}:{match[2] or 9092}"


def _read(path: Path) -> dict[str, str]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        if not (match := re.fullmatch(r"([a-z]\w*(?:\.\w+)+|acks|debug|retries)\s*=\s*([^\0]*)", line, re.I)):
            raise InputError(f"line {number} is not a property, such as security.protocol=SSL")
        key = _ALIASES.get(match[1].lower(), match[1].lower())
        if _OURS.fullmatch(key):
            log.warning("--kafka-config %s: ignored %s, which stream-bandit sets itself", path, key)
        elif key in _KEYS:
            properties[key] = _value(key, match[2])
        elif properties.get("sasl.password") == "" or properties.get("ssl.key.password") == "":
            raise InputError(f"line {number} is not a known property. Is it the rest of a password?")
        else:
            raise InputError(f"cannot honour {key} (line {number}). The keys are: {', '.join(sorted(_KEYS))}")
    return properties


def _value(key: str, value: str) -> str:
    if key in _FILES and not os.access(value, os.R_OK):
        shown = "it takes a path, not the PEM text" if "-----" in value else value[:200]
        raise InputError(f"{key} names no file that can be read: {shown}")
    if key == "bootstrap.servers" and not value:  # a template left unfilled must not mean this machine
        raise InputError(f"{key} is empty")
    if key not in _CHOICES:
        return value
    for choice in _CHOICES[key]:
        if choice.lower() == value.lower():
            return choice
    raise InputError(f"{key} must be one of {', '.join(_CHOICES[key])}")


def _check_security(properties: Mapping[str, str]) -> None:
    protocol = properties["security.protocol"]
    if protocol.startswith("SASL"):
        for key in ("sasl.mechanism", "sasl.username", "sasl.password"):
            if not properties.get(key):
                raise InputError(f"security.protocol={protocol} needs {key}")
    for key in properties:
        layer = key.partition(".")[0].upper()
        if layer in ("SSL", "SASL") and layer not in protocol:
            raise InputError(f"{key} has no effect with security.protocol={protocol}")
    if "ssl.key.location" in properties and "ssl.certificate.location" not in properties:
        raise InputError("ssl.key.location needs ssl.certificate.location")


def _tls(properties: Mapping[str, str]) -> ssl.SSLContext:
    get = properties.get
    ca = get("ssl.ca.location")
    try:
        folder = bool(ca and Path(ca).is_dir())
        context = ssl.create_default_context(cafile=None if folder else ca, capath=ca if folder else None)
    except OSError as error:
        raise InputError(f"cannot load ssl.ca.location as PEM certificates: {error}") from None
    verify = get("enable.ssl.certificate.verification") != "false"
    context.check_hostname = verify and get("ssl.endpoint.identification.algorithm") != "none"
    context.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    if certificate := get("ssl.certificate.location"):
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, get("ssl.key.location"), get("ssl.key.password", ""))
        except OSError as error:
            raise InputError(
                f"cannot load ssl.certificate.location with ssl.key.location and ssl.key.password: {error}"
            ) from None
    return context
