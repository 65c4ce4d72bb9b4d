"""Reaper's and Stargate's share in closing ports."""

import base64
import json

import pytest

from services.cli.open_ports import open_ports
from shared.api import kinds, labels, tls
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.report import State
from shared.workloads.intent import INTENT
from tests.unit.reaper.test_planner import MEMBER, NAME, Scene


def encrypted(**record):
    scene = Scene()
    scene.secrets["demo-tls"] = {tls.STORE_PASSWORD: "word"}
    scene.change(kinds.SECRET, "demo-tls", {"metadata": {"name": "demo-tls"}})
    scene.record(tls="Required", **record)
    scene.apply(scene.plan())
    return scene


def pod_of(scene):
    """What a restart would change, and Java's options."""
    options = scene.objects[kinds.SECRET][f"{NAME}-env"]["data"]["JAVA_OPTS"]
    template = scene.objects[kinds.DEPLOYMENT][NAME]["spec"]["template"]
    return json.dumps(template), base64.b64decode(options).decode()


def overlay(container, name, value):
    return {"spec": {"containers": [{"name": container, "env": [{"name": name, "value": value}]}]}}


def test_new_keys_in_the_secret_do_not_restart_reaper():
    scene = encrypted()
    before = pod_of(scene)
    assert "ssl.enable" not in before[1]
    scene.secrets["demo-tls"] |= dict.fromkeys(
        (tls.MANAGEMENT_TRUSTSTORE, tls.CLIENT_KEYSTORE), "x"
    )
    scene.apply(scene.plan())
    assert pod_of(scene) == before

    scene.record(tls="Required", client_certificates=True, jmx_registry_tls=True)
    scene.apply(scene.plan())
    template, options = pod_of(scene)
    assert tls.MANAGEMENT_TRUSTSTORE in template
    assert tls.CLIENT_KEYSTORE in template
    assert "-Dssl.enable=true" in options
    assert tls.CLIENT_KEYSTORE in options


def test_repairs_pause_while_members_differ_in_their_registry():
    scene = encrypted(jmx_registry_tls=True)
    marks = {
        "labels": labels.component_labels("demo", "cassandra"),
        "annotations": {INTENT: json.dumps({"remoteJmx": True})},
    }
    scene.change(kinds.POD, MEMBER, {"metadata": marks})
    assert "RepairsPaused" in [each.reason for each in scene.plan().report.warnings]


@pytest.mark.parametrize(
    ("name", "value"),
    [("REAPER_AUTH_ENABLED", "false"), ("JAVA_TOOL_OPTIONS", "-agentlib:jdwp=server=y")],
)
def test_an_overlay_cannot_open_reaper(name, value):
    scene = Scene()
    scene.owner["spec"]["reaper"]["podTemplate"] = overlay("reaper", name, value)
    report = scene.plan().report
    assert (report.state, name in report.message) == (State.STALLED, True)


@pytest.mark.parametrize(
    ("name", "is_refused"), [("JAVA_OPTS", True), ("JAVA_TOOL_OPTIONS", False)]
)
def test_an_overlay_cannot_drop_what_closes_a_coordinators_jmx(name, is_refused):
    stargate = {"enabled": True, "podTemplate": overlay("coordinator", name, "-Dmine=1")}
    ring = {"version": "4.0.17", "datacenters": [{"name": "dc1", "size": 1}]}
    spec = K8ssandraSpec.model_validate({"cassandra": ring, "stargate": stargate})
    assert any(open_ports(spec)) == is_refused


def test_reaper_does_not_restart_for_certificates_that_the_cache_has_lost():
    scene = encrypted()
    scene.change(kinds.SECRET, "demo-tls", {"metadata": {"annotations": {tls.REVISION: "7"}}})
    scene.apply(scene.plan())
    del scene.objects[kinds.SECRET]["demo-tls"]
    plan = scene.plan()
    assert (plan.steps, plan.report.reason) == ((), "WaitingForSecret")
