"""The bodies of requests and answers, as the OpenAPI page shows them."""

from typing import Any

from pydantic import BaseModel, Field, create_model


class Decision(BaseModel):
    arm: str = Field(description="The id of the arm to show.")
    payload: dict[str, Any] = Field(description="The arm's latest payload.")
    token: str = Field(description="Opaque and URL-safe. Send it back with the reward.")
    learning: bool = Field(description="Whether this decision is a pull of an open order.")


class Reward(BaseModel, strict=True, extra="forbid"):
    token: str = Field(description="From /v1/decide, of any replica.")
    reward: float = Field(allow_inf_nan=False, description="Within the run's --reward-range.", examples=[1])


# The name is the one that generated clients know.
RewardAnswer = create_model(
    "Receipt",
    learning=(bool, Field(description="True: Kafka has the reward. False: it is not learned from.")),
)


class Refusal(BaseModel):
    detail: str = Field(description="The reason.")


def refusals(reasons: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """A route's error answers, with those that the request checks can give for any route."""
    guarded = {
        401: "The API key is missing or wrong.",
        408: "The body arrived too slowly.",
        413: "The body is over --max-body-bytes.",
    }
    return {code: {"model": Refusal, "description": text} for code, text in (guarded | reasons).items()}
