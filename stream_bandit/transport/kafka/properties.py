"""Reading --kafka-config: librdkafka's properties, and what a Java client's file usually adds to them.

No message here quotes a line of the file, or a value that might be a secret.
"""

import logging
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from stream_bandit.errors import InputError

log = logging.getLogger(__name__)

TOKEN_FUNCTION = "sasl.oauthbearer.token.function"
_JAAS = "sasl.jaas.config"
_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
    "compression.codec": "compression.type",
    "ssl.truststore.location": "ssl.ca.location",
}
_CHOICES = {
    "security.protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl.mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"),
    "ssl.endpoint.identification.algorithm": ("https", "none"),
    "enable.ssl.certificate.verification": ("true", "false"),
    "compression.type": ("none", "gzip", "snappy", "lz4", "zstd"),
}
_FILES = ("ssl.ca.location", "ssl.certificate.location", "ssl.key.location")
_TEXT = ("bootstrap.servers", "client.id", "sasl.username", "sasl.password", "ssl.key.password")
_KEYS = (*_CHOICES, *_FILES, *_TEXT, _JAAS, TOKEN_FUNCTION, "sasl.oauthbearer.extensions")
# Common in files shared with other programs, but ours to set: records could be lost or read twice otherwise.
_OURS = re.compile(
    r"acks|request\.required\.acks|enable\.idempotence|group\.id|auto\.offset\.reset|enable\.auto\.commit"
    r"|isolation\.level|linger\.ms|(session|request|socket|message)\.timeout\.ms|heartbeat\.interval\.ms"
)
_OTHERS = re.compile(
    r"client\.dns\.lookup|(key|value)\.(de)?serializer|schema\.registry\..*|basic\.auth\..*|ssl\.truststore\.type"
)
_JAVA_STORE = re.compile(r"ssl\.(keystore\..*|truststore\.password)")
_PROPERTY = re.compile(r"([a-z]\w*(?:\.\w+)+|acks|debug|retries)\s*=\s*([^\0]*)", re.I)


def read_properties(path: Path) -> dict[str, str]:
    properties: dict[str, str] = {}
    for number, line in _lines(path):
        if not (match := _PROPERTY.fullmatch(line)):
            raise InputError(f"line {number} is not a property, such as security.protocol=SSL")
        key = _ALIASES.get(match[1].lower(), match[1].lower())
        if _OURS.fullmatch(key):
            log.warning("--kafka-config %s: ignored %s, which stream-bandit sets itself", path, key)
        elif _OTHERS.fullmatch(key):
            log.debug("--kafka-config %s: ignored %s, which is for other programs", path, key)
        elif key == _JAAS:
            properties |= _login(match[2])
        elif key in _KEYS:
            properties[key] = _value(key, match[2])
        elif properties.get("sasl.password") == "" or properties.get("ssl.key.password") == "":
            raise InputError(f"line {number} is not a known property. Is it the rest of a password?")
        elif _JAVA_STORE.fullmatch(key):
            raise InputError(
                f"cannot honour {key} (line {number}): export Java's stores as PEM files, and name those "
                f"in {', '.join(_FILES)}"
            )
        else:
            raise InputError(f"cannot honour {key} (line {number}). The keys are: {', '.join(sorted(_KEYS))}")
    return properties


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Only Java's own key goes on after a backslash: to librdkafka, a password may end in one."""
    try:
        lines = enumerate(map(str.strip, path.read_text("utf-8-sig").split("\n")), 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None
    for number, line in lines:
        while line.lower().startswith(_JAAS) and line.endswith("\\"):
            line = line[:-1] + next(lines, (0, ""))[1]
        if line and not line.startswith("#"):
            yield number, line


def _login(text: str) -> dict[str, str]:
    """Java undoes one round of backslashes when it reads the file, and another inside the quotes."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})|\\(.)", lambda m: m[2] or chr(int(m[1], 16)), text)
    lexer = shlex.shlex(text, posix=True, punctuation_chars=";")
    lexer.whitespace_split, lexer.commenters, lexer.escapedquotes = True, "", "\"'"
    lexer.whitespace += "="
    try:
        module, _, *words = lexer
    except ValueError:
        raise InputError(f"{_JAAS} is cut short, or has a quote that is not closed") from None
    if not module.endswith((".PlainLoginModule", ".ScramLoginModule")):
        raise InputError(
            f"{_JAAS} can only name PlainLoginModule or ScramLoginModule. For OAuth or for MSK's IAM login, "
            f"set sasl.mechanism=OAUTHBEARER and {TOKEN_FUNCTION} instead"
        )
    options = dict(zip(words[::2], words[1::2], strict=False))
    if options.keys() != {"username", "password"} or words[4:] not in ([], [";"]):
        raise InputError(f'{_JAAS} must end in: required username="…" password="…";')
    return {"sasl.username": options["username"], "sasl.password": options["password"]}


def _value(key: str, value: str) -> str:
    if key in _FILES and not os.access(value, os.R_OK):
        shown = "it takes a path, not the PEM text" if "-----" in value else value[:200]
        raise InputError(f"{key} names no file that can be read: {shown}")
    if key == "bootstrap.servers" and not value:  # a template left unfilled must not mean this machine
        raise InputError(f"{key} is empty")
    if key == "ssl.endpoint.identification.algorithm" and not value:  # how Java says it
        return "none"
    if key not in _CHOICES:
        return value
    for choice in _CHOICES[key]:
        if choice.lower() == value.lower():
            return choice
    raise InputError(f"{key} must be one of {', '.join(_CHOICES[key])}")
