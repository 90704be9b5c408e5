"""What stands before every /v1 route: the API key, the body limit and the stopwatch."""

import asyncio
import hmac
import os
import time

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_bandit.limits import Limits
from stream_bandit_producers.gateway.metrics import GatewayMetrics

_BODY_TIMEOUT_S = 10


class RequestChecks:
    """Leaves the request's body in `scope["body"]`.

    Starlette's own body limit would not name the setting, and would let a refused request use up a pull.
    """

    def __init__(self, app: ASGIApp, api_key: str | None, limits: Limits, metrics: GatewayMetrics) -> None:
        self._app, self._limits, self._durations = app, limits, metrics.durations
        self._api_key = None if api_key is None else os.fsencode(api_key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v1"):
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        headers = dict(scope["headers"])
        try:
            self._check_key(headers.get(b"authorization", b""))
            scope["body"] = await self._body(headers, scope, receive)
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await answer(scope, receive, send)
        except ClientDisconnect:
            return None
        else:
            await self._app(scope, receive, send)
        if durations := self._durations.get(scope["path"]):
            durations.observe(time.perf_counter() - began)
        return None

    def _check_key(self, authorization: bytes) -> None:
        if self._api_key is None:
            return
        scheme, _, key = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            reason = "send the API key in the header `Authorization: Bearer KEY`"
        elif not hmac.compare_digest(key.strip(), self._api_key):
            reason = "the API key is wrong"
        else:
            return
        raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})

    async def _body(self, headers: dict[bytes, bytes], scope: Scope, receive: Receive) -> bytes:
        announced = int(headers.get(b"content-length", 0))
        if not announced and b"transfer-encoding" not in headers:
            return b""
        self._check_size(announced)
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_TIMEOUT_S):
                async for chunk in Request(scope, receive).stream():
                    body += chunk
                    self._check_size(len(body))
        except TimeoutError:
            reason = f"the body did not arrive within {_BODY_TIMEOUT_S} seconds"
            raise HTTPException(408, reason, {"Connection": "close"}) from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._limits.max_body_bytes:
            what = f"the body has at least {size:,} bytes"
            raise HTTPException(413, self._limits.exceeded("max_body_bytes", what))
