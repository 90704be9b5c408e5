"""The HTTP routes."""

import asyncio
import itertools
import time
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client.exposition import choose_encoder
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_bandit.wire.status import Status
from stream_bandit_producers.gateway.decider import Decider
from stream_bandit_producers.gateway.health import SILENCE_S, BrokerHealth
from stream_bandit_producers.gateway.metrics import GatewayMetrics
from stream_bandit_producers.gateway.pulls import new_tag
from stream_bandit_producers.gateway.schema import Decision, Reward, RewardAnswer, refusals
from stream_bandit_producers.gateway.tokens import Forged, ServedPull, Tokens
from stream_bandit_producers.gateway.writers import RewardWriter

_JSON = "application/json"
_DECISION = b'{"arm":%b,"payload":%b,"token":"%b","learning":%b}'
_RETRY = {"Retry-After": "1"}
_STARTING = "the gateway is still reading its topics"


@dataclass
class Routes:
    name: str
    decider: Decider
    health: BrokerHealth
    tokens: Tokens
    writer: RewardWriter
    metrics: GatewayMetrics

    def __post_init__(self) -> None:
        self._tag, self._serials = new_tag(), itertools.count()

    async def decide(self) -> Response:
        """Choose the arm to show now. The request needs no body."""
        ready = self.decider.ready.is_set()
        choice = self.decider.decide(time.time() * 1000, self.health.reachable()) if ready else None
        if choice is None:
            self.metrics.decisions["no_arm"].inc()
            return JSONResponse({"detail": self._why_no_arm()}, 503, _RETRY)
        arm, payload, pull = choice
        if pull:
            kind, token, learning = "learning", self.tokens.for_pull(pull), b"true"
        else:
            kind, token, learning = (
                "champion",
                self.tokens.for_other(self._tag, next(self._serials)),
                b"false",
            )
        self.metrics.decisions[kind].inc()
        return Response(_DECISION % (to_json(arm), payload, token, learning), media_type=_JSON)

    async def reward(self, request: Request) -> Response:
        """Report what a decision earned. It is safe to repeat: a pull's first reward wins."""
        pull, reward = self._checked(request.scope["body"])
        if not self.health.reachable() or (pull and not await self._store(pull, reward)):
            raise self._refuse("unavailable", 503, "Kafka is not answering: send the reward again")
        self.metrics.rewards["accepted" if pull else "not_learning"].inc()
        return JSONResponse({"learning": pull is not None})

    async def status(self) -> Response:
        """The consumer's latest status, as `stream-bandit status --json` prints it."""
        if self.decider.status is None:
            raise HTTPException(404, f"there is no status yet: start `stream-bandit run {self.name}`")
        return Response(self.decider.status.model_dump_json(), media_type=_JSON)

    async def healthz(self) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(self) -> Response:
        """An outage leaves it ready, or a load balancer would take away the champion too."""
        if self.decider.ready.is_set() and self.decider.has_arm():
            return PlainTextResponse("ok\n")
        return PlainTextResponse(f"{self._why_no_arm()}\n", 503)

    async def scrape(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self.metrics.registry), media_type=content_type)

    def _why_no_arm(self) -> str:
        if not self.decider.ready.is_set():
            return _STARTING
        return f"there is no arm to serve: publish some with `stream-bandit feed {self.name}`"

    def _checked(self, body: bytes) -> tuple[ServedPull | None, float]:
        """The body is JSON whatever its Content-Type says, as `curl -d` and `sendBeacon` say otherwise."""
        try:
            sent = Reward.model_validate_json(body)
            pull = self.tokens.read(sent.token)
        except ValidationError as error:
            faults = [
                ": ".join([*map(str, fault["loc"]), fault["msg"]])[:200] for fault in error.errors()[:3]
            ]
            reason = f'{"; ".join(faults)}. Send {{"token": TEXT, "reward": NUMBER}}'
            raise self._refuse("invalid", 422, reason) from None
        except Forged:
            reason = "the token was altered, or is from another experiment or another --token-secret"
            raise self._refuse("forged", 403, reason) from None
        if not self.decider.ready.is_set():  # the range is not known yet
            raise self._refuse("unavailable", 503, _STARTING)
        if (ends := self.decider.reward_range) and not ends[0] <= sent.reward <= ends[1]:
            reason = f"the reward {sent.reward} is outside the run's --reward-range {ends[0]},{ends[1]}"
            raise self._refuse("out_of_range", 422, reason)
        return pull, sent.reward

    async def _store(self, pull: ServedPull, reward: float) -> bool:
        stored = self.writer.submit({"order": pull.order, "seq": pull.seq, "reward": reward, "by": pull.by})
        try:
            return await asyncio.wait_for(asyncio.wrap_future(stored), SILENCE_S)
        except TimeoutError:
            return False

    def _refuse(self, outcome: str, code: int, reason: str) -> HTTPException:
        self.metrics.rewards[outcome].inc()
        return HTTPException(code, reason, _RETRY if code == 503 else None)


def create_app(routes: Routes, needs_key: bool) -> ASGIApp:
    """Decisions skip FastAPI's dispatch, which costs more than making one."""
    framework = _framework(routes, needs_key)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        deciding = scope["path"] == "/v1/decide" and scope["method"] == "POST"
        answer: ASGIApp = await routes.decide() if deciding else framework
        await answer(scope, receive, send)

    return app


def _framework(routes: Routes, needs_key: bool) -> FastAPI:
    app = FastAPI(
        title="stream-bandit gateway",
        summary="Ask which arm to show, and report what it earned.",
        version="1",
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    security: dict[str, Any] = {"security": [{"apiKey": []}]} if needs_key else {}
    body = {"required": True, "content": {_JSON: {"schema": Reward.model_json_schema()}}}
    app.post(
        "/v1/decide",
        response_model=Decision,
        responses=refusals({503: "There is no arm yet. Try again after Retry-After seconds."}),
        openapi_extra=security,
    )(routes.decide)
    app.post(
        "/v1/reward",
        response_model=RewardAnswer,
        responses=refusals(
            {
                403: "The token is forged.",
                422: "The body is malformed, or the reward is out of range.",
                503: "Kafka is not answering. Send it again after Retry-After seconds.",
            }
        ),
        openapi_extra=security | {"requestBody": body},
    )(routes.reward)
    app.get(
        "/v1/status",
        response_model=Status,
        responses=refusals({404: "No consumer has run yet."}),
        openapi_extra=security,
    )(routes.status)
    for path, route in {
        "/healthz": routes.healthz,
        "/readyz": routes.readyz,
        "/metrics": routes.scrape,
    }.items():
        app.add_api_route(path, route, include_in_schema=False)  # type: ignore[arg-type]
    if needs_key:  # FastAPI keeps the document that it builds here
        app.openapi()["components"]["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    return app
