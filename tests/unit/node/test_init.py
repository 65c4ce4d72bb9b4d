import xml.etree.ElementTree as ET
from dataclasses import replace

import pytest
import yaml

from services.cassandra.clients.beans import SIDECAR_OPERATIONS, Attribute, Operation
from services.cassandra.config import jvm
from services.cassandra.config.live_settings import SETTINGS
from services.cassandra.node import files, init
from services.cassandra.node.files import Layout
from shared.api.node import SETTINGS_VARIABLE, NodeSettings


def settings(**changes):
    names = {"cluster_name": "Shop", "datacenter": "dc1", "rack": "a", "version": "5.0.6"}
    return NodeSettings(**names | {"auth": True, "heap_mib": 512, "num_tokens": 16} | changes)


def config(**changes):
    return yaml.safe_load(files.cassandra_yaml(settings(**changes), Layout()))


def options(version, *user):
    return jvm.options(version, heap_mib=1024, cores=2, user=user)


@pytest.fixture
def layout(tmp_path):
    for name in (*init.AGENTS, "username"):
        (tmp_path / name).write_text(name)
    (tmp_path / "password").write_text("hunter2")
    return Layout(runtime=tmp_path / "runtime", management=tmp_path, agents=tmp_path)


def test_the_password_is_in_one_file_that_others_cannot_read(layout):
    for _ in range(2):
        init.lay_down(settings(), layout)
    written = [path for path in layout.runtime.rglob("*") if path.is_file()]
    (holder,) = [path for path in written if "hunter2" in path.read_text()]
    assert holder.name == "jolokia.properties"
    assert not holder.stat().st_mode & 0o007


def test_an_empty_management_password_is_refused(layout):
    (layout.management / "password").write_text("")
    with pytest.raises(init.InitError, match="password"):
        init.lay_down(settings(), layout)


@pytest.mark.parametrize(("text", "cause"), [("", "not set"), ("{", "JSON"), ("{}", "heapMib")])
def test_bad_settings_end_the_container_with_the_cause(monkeypatch, text, cause):
    monkeypatch.setenv(SETTINGS_VARIABLE, text)
    with pytest.raises(SystemExit, match=cause):
        init.main()


def test_jmx_credentials_stay_text_and_off_the_command_line(layout):
    (layout.management / "username").write_text("a b")
    with pytest.raises(init.InitError, match="without spaces"):
        init.lay_down(settings(remote_jmx=True), replace(layout, jmx=layout.management))
    (layout.management / "username").write_text("a=b")
    init.lay_down(settings(remote_jmx=True), replace(layout, jmx=layout.management))
    passwords = (layout.runtime / "conf/jmxremote.password").read_text()
    assert passwords == "a=b hunter2\n"
    arguments = (layout.runtime / "settings.sh").read_text()
    assert "jmxremote.authenticate=true" in arguments
    assert "hunter2" not in arguments


def test_the_users_ciphers_are_kept_but_cannot_make_tls_optional():
    own = {"client_encryption_options": {"optional": True, "cipher_suites": ["X"]}}
    client = config(tls="Required", cassandra_yaml=own)["client_encryption_options"]
    assert (client["optional"], client["cipher_suites"]) == (False, ["X"])


def test_names_stay_text():
    name = "x'\nauthenticator: no # é"
    assert config(cluster_name=name)["cluster_name"] == name
    properties = files.rack_properties(settings(datacenter=" Ö\nrack=b\\"))
    assert properties.splitlines() == [r"dc=\u0020\u00d6\u000arack=b\u005c", "rack=a"]


def test_the_users_keys_override_shipped_ones_but_not_managed_ones():
    user = {"commitlog_sync_period_in_ms": 1000, "num_tokens": 1, "initial_token": "0"}
    rendered = config(cassandra_yaml=user)
    assert (rendered["commitlog_sync_period"], rendered["num_tokens"]) == ("1s", 16)
    assert not {"commitlog_sync_period_in_ms", "initial_token"} & rendered.keys()
    assert config(version="4.0.17")["commitlog_sync_period_in_ms"] == 10000


def test_batch_commit_log_has_no_period():
    assert "commitlog_sync_period" not in config(cassandra_yaml={"commitlog_sync": "batch"})


def test_auth_is_followed():
    assert config()["authenticator"] == "PasswordAuthenticator"
    assert config(auth=False)["authenticator"] == "AllowAllAuthenticator"


def test_the_allow_list_is_what_the_client_uses():
    policy = ET.fromstring(files.jolokia_policy())
    assert list(policy.find("commands")) == []
    called = {each.text for each in policy.iter("operation")}
    readable = {each.text for each in policy.iter("attribute")}
    writable = {each.text for each in policy.iter("attribute") if each.get("mode") != "read"}
    assert called == {o.signature for o in Operation}.union(
        (name for _, name in SIDECAR_OPERATIONS), (s.operation for s in SETTINGS if s.operation)
    )
    assert readable >= {each.attribute for each in (*Attribute, *SETTINGS)}
    assert writable == {each.attribute for each in SETTINGS if not each.operation}


@pytest.mark.parametrize(("version", "ours"), [("4.1.10", "ConcMarkSweep"), ("5.0.6", "G1")])
def test_the_users_collector_displaces_ours_with_its_tuning(version, ours):
    assert f"-XX:+Use{ours}GC" in options(version)
    assert set(options(version, f"-XX:+Use{ours}GC")) == set(options(version))
    serial = " ".join(options(version, "-XX:+UseSerialGC"))
    assert not any(word in serial for word in ("G1", "CMS", "ConcMarkSweep", "-Xmn", "Tenuring"))


def test_the_users_option_replaces_ours():
    result = options("4.0.17", "-Xmx256m", "-XX:-AlwaysPreTouch", "-Xss1m")
    assert [option for option in result if option[:3] in ("-Xm", "-Xs")] == ["-Xmx256m", "-Xss1m"]
    assert "-XX:+AlwaysPreTouch" not in result


def test_options_that_would_bypass_the_gate_are_problems():
    assert jvm.problems(["-Dcassandra.ring_delay_ms=1", "-Dcassandra.config.x=1", "-Da=b c"]) == []
    found = jvm.problems(["-Dcassandra.replace_address=10.0.0.1", "Xmx1g", ""])
    assert len(found) == 3 and found[0].startswith("-Dcassandra.replace_address ")
