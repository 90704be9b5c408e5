"""How to reach a cluster: checked once, and handed to either client."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stream_bandit.errors import InputError
from stream_bandit.transport.base import Connection
from stream_bandit.transport.kafka import tuning
from stream_bandit.transport.kafka.properties import TOKEN_FUNCTION, read_properties
from stream_bandit.transport.kafka.tokens import TokenSource

_ADDRESS = re.compile(
    r"(?:\w+://)?(\[[0-9A-Fa-f:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::(\d{1,5}))?", re.A
)


@dataclass(frozen=True)
class ClientSettings:
    servers: str
    timeout_s: float
    properties: Mapping[str, str] = field(repr=False)
    tls: ssl.SSLContext | None
    tokens: TokenSource | None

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
            "sasl_oauth_token_provider": self.tokens,
            "reconnect_backoff_max_ms": tuning.RECONNECT_MS,
            "receive_message_max_bytes": 100_000_000,
        }


def read_settings(connection: Connection) -> ClientSettings:
    path = connection.kafka_config
    try:
        properties = {"security.protocol": "PLAINTEXT", "client.id": "stream-bandit"}
        properties |= read_properties(path) if path else {}
        _check_security(properties)
        tls = _tls(properties) if properties["security.protocol"].endswith("SSL") else None
        function, extensions = (
            properties.get(TOKEN_FUNCTION),
            properties.get("sasl.oauthbearer.extensions", ""),
        )
        tokens = TokenSource(function, extensions) if function else None
    except InputError as error:
        raise InputError(f"--kafka-config {path}: {error}") from None
    if certificate := properties.get("ssl.certificate.location"):
        properties.setdefault("ssl.key.location", certificate)  # one file may hold both
    in_file = properties.pop("bootstrap.servers", None)
    servers = connection.bootstrap_servers or in_file or "localhost:9092"
    if "@" in servers:  # before splitting, as a password may hold commas
        raise InputError("a bootstrap server is a plain HOST:PORT: a login goes in --kafka-config")
    return ClientSettings(
        ",".join(map(_address, servers.strip(", ").split(","))), connection.timeout_s, properties, tls, tokens
    )


def _address(text: str) -> str:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or not 0 < int(match[2] or 9092) < 65536:
        raise InputError(f"the bootstrap server {text[:80]!r} is not a plain HOST:PORT")
    return f"{match[1]}:{match[2] or 9092}"


def _check_security(properties: Mapping[str, str]) -> None:
    protocol = properties["security.protocol"]
    if protocol.startswith("SASL"):
        by_token = properties.get("sasl.mechanism") == "OAUTHBEARER"
        for key in (
            "sasl.mechanism",
            *([TOKEN_FUNCTION] if by_token else ["sasl.username", "sasl.password"]),
        ):
            if not properties.get(key):
                raise InputError(f"security.protocol={protocol} needs {key}")
        for key in properties:
            if key.startswith("sasl.") and key != "sasl.mechanism" and ("oauthbearer" in key) != by_token:
                raise InputError(f"{key} has no effect with sasl.mechanism={properties['sasl.mechanism']}")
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
        raise InputError(
            f"cannot load ssl.ca.location as PEM certificates ({error}). "
            "`keytool -list -rfc -keystore FILE` prints a Java truststore as PEM"
        ) from None
    # From 3.13, Python would refuse a CA made by a plain `openssl req -x509`, which Kafka's clients accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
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
