"""What all records share: the format version, and how a bad one is refused."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, ValidationError

FORMAT = 1
# Brokers refuse a batch over 1 MiB by default, so writers split what could pass this.
RECORD_BYTES = 512 * 1024

Version = Annotated[int, Field(ge=1, le=FORMAT)]
Model = TypeVar("Model", bound=BaseModel)


class Rejected(ValueError):
    """A record that cannot be used. `reason` is a metric label, so it comes from a small fixed set."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason

    @classmethod
    def of(cls, error: ValidationError) -> "Rejected":
        """Name the first fault without quoting the record, which is someone else's text."""
        faults = error.errors(include_url=False, include_input=False)
        if any(fault["loc"] == ("v",) and fault["type"] == "less_than_equal" for fault in faults):
            return cls("version", "its format is newer than this release knows: upgrade stream-bandit")
        field = ".".join(map(str, faults[0]["loc"]))
        reason = "not_finite" if faults[0]["type"] == "finite_number" else "malformed"
        return cls(reason, f"{field}: {faults[0]['msg']}" if field else faults[0]["msg"])


def parse(model: type[Model], value: bytes | None) -> Model:
    try:
        return model.model_validate_json(value or b"")
    except ValidationError as error:
        raise Rejected.of(error) from None
