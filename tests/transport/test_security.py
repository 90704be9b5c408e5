"""TLS, SASL and ACLs, against a real broker."""

import logging
import traceback

import pytest
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import TopicMissing, TopicSpec, Unreachable
from tests.transport.helpers import administrator, connected, create, reading, take, until, write
from tests.transport.secure import KEY_PASSWORD, PASSWORD, config_file


@pytest.fixture(scope="module")
def scram(secure):
    with administrator(secure.broker.bootstrap) as admin:
        admin.alter_user_scram_credentials(
            [UserScramCredentialUpsertion("root", ScramMechanism.SCRAM_SHA_512, PASSWORD, 4096)]
        )
        until(lambda: "4096" in str(admin.describe_user_scram_credentials()))
    return secure.login() | {"sasl.mechanism": "SCRAM-SHA-512"}


@pytest.mark.parametrize("way", ["plain", "scram", "certificate"])
def test_one_file_serves_both_clients_and_nothing_shows_a_password(
    secure, scram, way, client, name, tmp_path, caplog, capfd
):
    caplog.set_level(1)
    properties = {"plain": secure.login(), "scram": scram, "certificate": secure.certified()}[way]
    address = secure.mutual if way == "certificate" else secure.sasl
    servers = {"bootstrap.servers": address, "compression.codec": "zstd", "client.id": "ours"}
    with connected(None, client, config_file(tmp_path / "config", properties | servers)) as transport:
        write(transport, create(transport, name), [b"one"])
        assert take(transport.member(name, name), 1) == [b"one"]
        shown = caplog.text + "".join(capfd.readouterr()) + repr(vars(transport))
    assert PASSWORD not in shown
    assert KEY_PASSWORD not in shown


def mistakes(secure):
    login, tls = secure.login(), {"security.protocol": "SSL", "ssl.ca.location": secure.folder / "broker.pem"}
    return {
        "wrong sasl.username or sasl.password": (secure.sasl, login | {"sasl.password": f"{PASSWORD}!"}),
        "certificate is not trusted.*ssl.ca.location": (secure.sasl, login | {"ssl.ca.location": None}),
        "not trusted.*name": (secure.sasl.replace("127.0.0.1", "localhost"), login),
        "does not offer sasl.mechanism": (secure.sasl, login | {"sasl.mechanism": "SCRAM-SHA-256"}),
        "expects TLS": (secure.sasl, {}),
        "expects SASL": (secure.sasl, tls),
        "wants a TLS client certificate": (secure.mutual, tls),
        "does not use TLS": (secure.broker.bootstrap, login),
        "does not use SASL": (secure.mutual, secure.certified() | login),
    }


def test_each_mistake_is_reported_as_such_and_not_as_an_outage(secure, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    for cause, (address, properties) in mistakes(secure).items():
        with connected(address, config=config_file(tmp_path / "config", properties)) as transport:
            with pytest.raises(StreamBanditError, match=f"{address}.*{cause}") as raised:
                transport.send("topic", b"x")
            assert not isinstance(raised.value, Unreachable)
            assert PASSWORD not in caplog.text + "".join(traceback.format_exception(raised.value))


def test_checks_of_the_certificate_can_be_turned_off(secure, client, name, tmp_path):
    for lenience in (
        {"ssl.endpoint.identification.algorithm": "none"},
        {"enable.ssl.certificate.verification": "false", "ssl.ca.location": None},
    ):
        config = config_file(tmp_path / "config", secure.login() | lenience)
        with connected(secure.sasl.replace("127.0.0.1", "localhost"), client, config) as transport:
            assert write(transport, create(transport, name), [b"x"]) in ([0], [1])


def test_acls_need_allow_only_what_is_used_and_a_denial_names_its_topic(secure, client, name, tmp_path):
    mine, read_only, write_only = (f"{name}.{role}" for role in ("mine", "read", "write"))
    with connected(secure.broker.bootstrap) as root:
        root.create([TopicSpec(topic, 1) for topic in (mine, read_only, write_only)])
    grants = {mine: "read write", read_only: "read", write_only: "write", f"{name}.new": "describe"}
    secure.allow("app", {f"topic {topic}": ops for topic, ops in grants.items()} | {f"group {name}": "read"})
    with connected(secure.sasl, client, config_file(tmp_path / "config", secure.login("app"))) as app:
        create(app, mine)
        assert app.describe(mine) == TopicSpec(mine, 1, {})
        denied = {
            f"write to {read_only}": lambda: write(app, read_only, [b"x"]),
            f"read {write_only}": lambda: take(reading(app, write_only), 1),
            f"delete records of {mine}": lambda: app.trim(mine, 0, 0),
            f"create {name}.new": lambda: create(app, f"{name}.new"),
            f"describe {name}.hidden": lambda: app.describe(f"{name}.hidden"),
            f"read {mine} in the group other": lambda: take(app.member("other", mine), 1),
        }
        for action, call in denied.items():
            with pytest.raises(StreamBanditError, match=f"cannot {action}: .*ACLs"):
                call()
        assert write(app, mine, [b"one"]) == [0]
        assert take(reading(app, mine), 1) == take(app.member(name, mine), 1) == [b"one"]


def test_a_deleted_topic_is_not_brought_back_by_a_broker_that_creates_on_demand(secure, client, name):
    with connected(secure.broker.bootstrap, client, timeout_s=3) as transport:
        write(transport, create(transport, name), [b"one"])
        member = transport.member(name, name)
        take(member, 1)
        with administrator(secure.broker.bootstrap) as admin:
            admin.delete_topics([name])
        until(lambda: name not in transport.topics())
        with pytest.raises(TopicMissing, match=name):
            write(transport, name, [b"two"])
        assert member.poll(0.5) == []
        assert name not in transport.topics()
