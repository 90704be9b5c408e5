"""The options that say which arms to read, shared by `feed` and `simulate`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli import values
from stream_bandit.cli.options import bundle, option
from stream_bandit.errors import InputError
from stream_bandit.limits import Limits

if TYPE_CHECKING:
    from stream_bandit.catalogue.rows import ListedArm


@dataclass(frozen=True)
class ArmSource:
    file: str | None
    instance: str | None
    id_column: str
    mean_column: str | None
    outcome_columns: dict[str, float] | None
    encoding: str

    def arms(
        self,
        reward_range: tuple[float, float] = (0.0, 1.0),
        sigma: float | None = None,
        limits: Limits | None = None,
        *,
        live: bool = False,
    ) -> "Iterator[ListedArm]":
        """Each (id, payload), in the order given. A fault raises `InputError` when it is reached."""
        from stream_bandit.catalogue.rows import Layout
        from stream_bandit.catalogue.source import file_arms, instance_arms

        layout = Layout(
            id_column=self.id_column,
            mean_column=self.mean_column,
            outcome_columns=self.outcome_columns,
            reward_range=reward_range,
            sigma=sigma,
        )
        if self.file is not None and self.instance is not None:
            raise InputError("give a FILE or --instance, not both")
        if self.instance is not None:
            if self.mean_column or self.outcome_columns or (self.id_column, self.encoding) != ("id", "utf-8"):
                raise InputError(
                    "the column options and --encoding describe a FILE: drop them with --instance"
                )
            return instance_arms(self.instance, layout)
        if self.file is None:
            raise InputError("give a FILE of arms, - for standard input, or an --instance such as linear:30")
        return file_arms(self.file, layout, limits or Limits(), self.encoding, live=live)


def _outcome_columns(text: Any) -> dict[str, float]:
    rewards: dict[str, float] = {}
    for part in str(text).split(","):
        column, _, reward = (side.strip() for side in part.rpartition("="))
        if not column or column in rewards:
            raise click.BadParameter(f"{text!r} is not like clicked=1,ignored=0, with each column once")
        rewards[column] = values.number(reward)
    return rewards


#: Gives `source`, an `ArmSource`. The command adds --reward-range, --sigma and the limits itself.
arm_options = bundle(
    "source",
    ArmSource,
    click.argument("file", required=False, type=click.Path(allow_dash=True, readable=False)),
    option(
        "--instance", metavar="NAME", help="In place of FILE: linear:K, close:K, needle:K, clicks:K or paper."
    ),
    option("--id-column", metavar="COLUMN", default="id", help="The column that names each arm."),
    option(
        "--mean-column", metavar="COLUMN", help="True means, to simulate.  [default: mean, if there is one]"
    ),
    option(
        "--outcome-columns",
        type=_outcome_columns,
        metavar="COLUMN=REWARD,...",
        help="Columns that count how often each reward was seen, in place of a mean.",
    ),
    option("--encoding", metavar="NAME", default="utf-8", help="Of FILE, such as cp1252 or utf-16."),
)
