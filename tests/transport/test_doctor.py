"""`doctor` on a broker with logins, ACLs and a policy for new topics."""

from stream_bandit.transport.topics import Topics
from tests.doctor.examine import examine, said
from tests.support.programs import require
from tests.transport.helpers import connected
from tests.transport.secure import PASSWORD, config_file
from tests.transport.test_commands import documented_acls


def test_a_wrong_password_is_the_only_finding(secure, tmp_path):
    config = config_file(tmp_path / "config", secure.login() | {"sasl.password": f"{PASSWORD}!"})
    [(_, finding)] = examine(secure.sasl, config=config)
    assert (finding.level, "wrong sasl.username or sasl.password" in finding.text) == ("fault", True)
    assert PASSWORD not in str(finding)


def test_a_broker_that_advertises_an_address_where_nothing_listens_is_named(secure):
    [(_, finding)] = examine(secure.misadvertised)
    assert (finding.level, "advertised.listeners" in finding.remedy) == ("fault", True)
    assert secure.misadvertised in finding.text


def test_a_login_is_told_what_it_may_use_and_what_it_lacks(secure, name, tmp_path):
    topics, config = Topics(name), config_file(tmp_path / "config", secure.login("app"))
    with connected(secure.broker.bootstrap) as root:
        topics.ensure(root)
    found = examine(secure.sasl, topics, config=config)
    assert f"may not use status | if it should, have it granted Read on the topic {name}.status" in said(
        found, "rights", "fault"
    )
    assert {each.level for check, each in found if check not in ("connection", "rights")} == {"skipped"}

    secure.allow("app", documented_acls("gateway", name))
    found = examine(secure.sasl, topics, config=config)
    assert "may use gateway, status |" in said(found, "rights", "ok")
    lacks = said(found, "rights", "warning")
    assert f"may not use reward | if it should, have it granted Read on the group {name}.reward\n" in lacks
    assert f"Delete, Read, Write on the topic {name}.state; Delete, Write on the topic {name}.status" in lacks
    assert "DescribeConfigs" in said(found, "topics", "skipped")
    assert said(found, "clock", "ok")
    assert not [each for _, each in found if each.level == "fault"]


def test_a_login_that_may_not_create_missing_topics_has_a_fault(secure, name, tmp_path):
    secure.allow("app", documented_acls("run", name))
    found = examine(secure.sasl, Topics(name), config=config_file(tmp_path / "config", secure.login("app")))
    assert "ACLs deny it" in said(found, "topics", "fault")
    assert f"Write on the topic {name}.history" in said(found, "rights", "warning")


def test_a_policy_is_tried_without_creating_anything(secure, name):
    require("javac")
    lenient, strict = (examine(secure.broker.bootstrap, Topics(f"{r}-{name}")) for r in ("least", "strict"))
    assert "without segment.bytes, which the cluster refuses" in said(lenient, "topics", "ok")
    assert "retention.ms cannot be set" in said(strict, "topics", "fault")
    with connected(secure.broker.bootstrap) as root:
        assert not [topic for topic in root.topics() if name in topic]
