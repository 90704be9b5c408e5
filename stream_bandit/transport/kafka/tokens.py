"""OAUTHBEARER: a function of the user's gives the token for each login."""

import pkgutil
import sys
from pathlib import Path

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_bandit.errors import InputError
from stream_bandit.transport.kafka.properties import TOKEN_FUNCTION


class TokenSource(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, name: str, extensions: str) -> None:
        """`name` is MODULE:FUNCTION, and `extensions` is KEY=VALUE pairs between commas."""
        if ":" not in name:
            raise InputError(f"{TOKEN_FUNCTION} takes MODULE:FUNCTION")
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            self._name, self._function = name, pkgutil.resolve_name(name)
        except Exception as error:  # the module is the user's, and may raise anything
            raise InputError(f"cannot load {TOKEN_FUNCTION}: {type(error).__name__}: {error}") from None
        pairs = [
            [part.strip() for part in pair.split("=", 1)] for pair in extensions.split(",") if pair.strip()
        ]
        if any(len(pair) != 2 for pair in pairs):
            raise InputError("sasl.oauthbearer.extensions takes KEY=VALUE pairs between commas")
        self._extensions = {key: value for key, value in pairs}  # noqa: C416

    def token(self) -> str:
        """A failure counts as an outage, since the service that issues tokens may be back soon."""
        try:
            token = self._function()
        except Exception as error:
            raise errors.KafkaConnectionError(
                f"{self._name} raised {type(error).__name__}: {error}"
            ) from None
        if not isinstance(token, str) or not token.strip():
            raise errors.KafkaConnectionError(f"{self._name} must return the token as text, and nothing else")
        return token.strip()

    def extensions(self) -> dict[str, str]:
        return self._extensions
