"""The Argo CD health check, run by Lua on statuses like the aggregator's."""

import json

import pytest
import yaml

from services.lab import tools
from services.lab.commands import run
from tests.support.ship_chart import CHECKOUT

CHECKS = yaml.safe_load((CHECKOUT / "deploy/argocd/health.yaml").read_text())["data"]


def in_lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {in_lua(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(in_lua, value)) + "}"
    return json.dumps(value)


def status(true=None, generation=2, types=("Ready", "Reconciling", "Stalled")):
    conditions = [{"type": t, "status": str(t == true), "message": f"Of {t}."} for t in types]
    return {"status": {"observedGeneration": generation, "conditions": conditions}}


@pytest.mark.parametrize(
    ("obj", "health"),
    [
        ({}, "Progressing"),
        (status("Ready", generation=1), "Progressing"),
        (status("Ready"), "Healthy"),
        (status("Reconciling"), "Progressing"),
        (status("Stalled"), "Degraded\tOf Stalled."),
        (status(), "Suspended"),
        (status(types=("Ready", "Stalled")), "Progressing"),
    ],
)
def test_health(obj, health):
    check = CHECKS["resource.customizations.health.k8ssandra.k8ssandra.io_K8ssandra"]
    script = f"""obj = {in_lua({"metadata": {"generation": 2}, **obj})}
        local health = (function() {check} end)()
        print(health.status, health.message)"""
    lua = tools.conda("lua-5", "lua 5.*") / "bin/lua"
    assert run(lua, "-", stdin=script).startswith(health)
