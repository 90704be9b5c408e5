"""--kafka-config files as people write them. Nothing here opens a connection."""

import ssl
import subprocess
import sys
import traceback
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_bandit.errors import InputError
from stream_bandit.transport.base import Connection
from stream_bandit.transport.connect import connect
from stream_bandit.transport.kafka.config import read_settings
from tests.support.programs import require
from tests.transport.secure import certificate

LOGIN = (
    "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=app\nsasl.password=hunter2#=x\n"
)
JAAS = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required"
BY_TOKEN = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "kafka.properties"

    def settings(text, servers=None):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_settings(Connection(servers, path))

    return settings


def test_an_untidy_file_means_the_same_as_a_clean_one(read):
    untidy = (
        "\ufeff# ours\r\n\r\n  Security.Protocol = sasl_plaintext\r\nsasl.mechanisms=plain\r\n"
        "sasl.username = app \r\nsasl.password=hunter2#=x"
    )
    assert read(untidy).properties == read(LOGIN).properties
    assert read(untidy).properties["sasl.password"] == "hunter2#=x"


@pytest.mark.parametrize(
    ("options", "password"),
    [
        ('username="app" password="hunter2#=x";', "hunter2#=x"),
        ("password='a b;c=' username='app' ;", "a b;c="),
        ('\\\n    username = "app" \\\r\n    password = "two lines";', "two lines"),
        (r'username\="app" password\="say \\"hi\\" \\\\ \u00e9";', 'say "hi" \\ é'),
        ("username=app password=bare;", "bare"),
    ],
)
def test_a_java_clients_file_gives_the_same_login(read, options, password):
    java = f"{JAAS} {options}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
    java += "client.dns.lookup=use_all_dns_ips\nbasic.auth.user.info=key:secret\n"
    assert read(java).properties == read(LOGIN).properties | {"sasl.password": password}


def test_a_certificate_from_a_plain_openssl_ca_is_trusted_on_every_python(read, tmp_path):
    """Such a CA has no key usage, which Python refuses by default from 3.13 on."""
    certificate(tmp_path, "ca")
    (tmp_path / "names").write_text("subjectAltName=DNS:broker")
    for command in (
        "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker -keyout key -out request",
        "x509 -req -in request -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out signed",
    ):
        subprocess.run([require("openssl"), *command.split()], cwd=tmp_path, check=True, capture_output=True)
    broker = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    broker.load_cert_chain(tmp_path / "signed", tmp_path / "key")
    ours = read(
        f"security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location={tmp_path}/ca.pem"
    ).tls
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = ours.wrap_bio(down, up, server_hostname="broker"), broker.wrap_bio(up, down, True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    assert client.getpeercert()["subjectAltName"] == (("DNS", "broker"),)


def test_the_option_outranks_the_files_servers_which_outrank_the_default(read):
    assert read("bootstrap.servers=a:1", "localhost:9092").servers == "localhost:9092"
    assert read("metadata.broker.list=SSL://a:1, b ,[::1]:3,").servers == "a:1,b:9092,[::1]:3"
    assert read("").servers == "localhost:9092"


@pytest.mark.parametrize(
    "servers", ["a:port", "a:70000", "a b:1", "a..b:1", ",", "app:hunter2@a:1", "app:hunter2,x@a:1"]
)
def test_a_malformed_address_is_refused(read, servers):
    with pytest.raises(InputError, match="HOST:PORT") as raised:
        read("", servers)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('sasl.jaas.config=PlainLoginModule required password="hunter2";', "can only name PlainLoginModule"),
        (f'{JAAS} password="hunter2";', "must end in: required username"),
        (f'{JAAS} username="app" password="hunter2;', "a quote that is not closed"),
        (f'{JAAS} username="app" password="hunter2" tokenauth="true";', "must end in"),
        (f'{JAAS} username="app" password=hunter2==;x', "must end in"),
        ("sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;", "OAUTHBEARER and"),
        ("ssl.keystore.password=hunter2", "export Java's stores as PEM"),
        (BY_TOKEN, "needs sasl.oauthbearer.token.function"),
        (BY_TOKEN + "sasl.oauthbearer.token.function=hunter2", "takes MODULE:FUNCTION"),
        (BY_TOKEN + "sasl.oauthbearer.token.function=absent:token", "No module named 'absent'"),
        (LOGIN + "sasl.oauthbearer.token.function=os:getcwd", "no effect with sasl.mechanism=PLAIN"),
        (LOGIN + "debug=all", r"cannot honour debug \(line 5\)"),
        ("bootstrap.servers=", "bootstrap.servers is empty"),
        (LOGIN + "hunter2==", "line 5 is not a property"),
        ("sasl.password=\nhunter2.x==", "line 2 is not a known property"),
        ("sasl.password: hunter2", "line 1 is not a property"),
        (LOGIN + "sasl.mechanism=GSSAPI", "sasl.mechanism must be one of PLAIN"),
        (LOGIN + "sasl.username=", "needs sasl.username"),
        ("sasl.password=hunter2", "sasl.password has no effect with security.protocol=PLAINTEXT"),
        ("security.protocol=SSL\nssl.ca.location=absent.pem", "ssl.ca.location names no file .*: absent.pem"),
        ("security.protocol=SSL\nssl.ca.location=", "ssl.ca.location names no file"),
        (
            "security.protocol=SSL\nssl.key.location=-----BEGIN hunter2" + "A" * 300,
            "ssl.key.location names no file",
        ),
        (f"security.protocol=SSL\nssl.ca.location={__file__}", "cannot load ssl.ca.location"),
        (LOGIN + "client.id=a\0b", "line 5 is not a property"),
        (LOGIN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_cannot_be_honoured_is_named_and_no_secret_is_quoted(read, text, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read(text)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("password", ["", "ssl.key.password=wrong"])
def test_a_key_that_cannot_be_opened_is_refused_without_a_prompt(read, tmp_path, password):
    certificate(tmp_path, "client", "right")
    files = f"ssl.certificate.location={tmp_path}/client.pem\nssl.key.location={tmp_path}/client.key"
    with pytest.raises(InputError, match=r"ssl\.key\.password"):
        read(f"security.protocol=SSL\n{files}\n{password}")


def test_settings_that_are_ours_are_ignored_by_name(read, caplog):
    assert read("acks=0\nsession.timeout.ms=45000").properties == read("").properties
    assert "ignored acks" in caplog.text
    assert "ignored session.timeout.ms" in caplog.text


@given(st.binary() | st.text().map(lambda text: f"bootstrap.servers={text}"))
def test_any_file_is_read_or_refused(read, text):
    with suppress(InputError):
        assert read(text).servers


def test_the_missing_extra_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(InputError, match=r"pip install 'stream-bandit\[confluent\]'"):
        connect(Connection(kafka_client="confluent"))
