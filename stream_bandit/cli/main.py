"""The `stream-bandit` command."""

import gc
import logging
import pkgutil

import click

from stream_bandit.errors import InputError, StreamBanditError
from stream_bandit.terminal import printable

_COMMANDS = {
    "demo": "demo:demo",
    "serve": "serve:serve",
    "feed": "feed:feed",
    "run": "run:run",
    "reward": "reward:reward",
    "gateway": "gateway:gateway",
    "status": "status:status",
    "report": "report:report",
    "list": "status:list_experiments",
    "pause": "overrides:pause",
    "resume": "overrides:resume",
    "pin": "overrides:pin",
    "unpin": "overrides:unpin",
    "disable": "overrides:disable",
    "enable": "overrides:enable",
    "delete": "admin:delete",
    "reset": "admin:reset",
    "topics": "admin:topics",
    "doctor": "doctor:doctor",
    "simulate": "simulate:simulate",
    "worker": "worker:worker",
    "submit": "worker:submit",
    "cancel": "worker:cancel",
    "broker": "broker:broker",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        place = _COMMANDS.get(cmd_name)
        return pkgutil.resolve_name(f"stream_bandit.cli.{place}") if place else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except StreamBanditError as error:
            if logging.getLogger().handlers:
                logging.getLogger("stream_bandit").error("%s", error)
            else:
                click.echo(f"error: {printable(error)}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="stream-bandit")
def main() -> None:
    """Find the best of very many arms on a Kafka topic while holding only a few.

    Every option can also come from a variable: --min-order is STREAM_BANDIT_MIN_ORDER.
    """
    # A round makes thousands of short-lived objects, and each full collection walks every held arm.
    gc.set_threshold(20_000, 20, 20)
