"""Kubernetes describes every Service to every pod, in variables that can collide with ours."""

import pytest

from stream_bandit.cli.main import main


def parsed(command, *args):
    return main.get_command(None, command).make_context(command, list(args)).params


@pytest.mark.parametrize("protocol", ["tcp", "udp", "sctp"])
@pytest.mark.parametrize(
    ("command", "port"),
    [
        (("gateway", "x"), "port"),
        (("serve",), "port"),
        (("broker",), "port"),
        (("run", "x"), "metrics_port"),
        (("reward", "x"), "metrics_port"),
        (("worker",), "metrics_port"),
    ],
)
def test_a_services_address_is_no_port(monkeypatch, command, port, protocol):
    variable = f"STREAM_BANDIT_{port.upper()}"
    monkeypatch.delenv(variable, raising=False)
    default = parsed(*command)[port]
    monkeypatch.setenv(variable, f"{protocol}://127.0.0.1:80")
    assert parsed(*command)[port] == default != 80
    monkeypatch.setenv(variable, "81")
    assert parsed(*command)[port] == 81
