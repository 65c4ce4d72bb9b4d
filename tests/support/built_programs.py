"""Prometheus 3, the two monitoring operators and Cluster API, built from their Go modules.

That takes too long for CI. They are built as one module, so that Kubernetes' client libraries are
compiled once, and so each has the newest version of a library that any of them asks for.
"""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from services.lab import cache, tools
from services.lab.commands import tail
from services.lab.processes import MARK
from tests.support.go_modules import (
    CLUSTER_API,
    CLUSTER_API_TYPES,
    GRAFANA_OPERATOR,
    PROMETHEUS,
    PROMETHEUS_OPERATOR,
)

BUILD_SECONDS = 3600  # the timeout of a test that may be the first to need them

_PACKAGES = {
    "prometheus": (PROMETHEUS, "/cmd/prometheus"),
    "promtool": (PROMETHEUS, "/cmd/promtool"),
    "prometheus-operator": (PROMETHEUS_OPERATOR, "/cmd/operator"),
    "prometheus-config-reloader": (PROMETHEUS_OPERATOR, "/cmd/prometheus-config-reloader"),
    "cluster-api": (CLUSTER_API, "/core"),
    "grafana-operator": (GRAFANA_OPERATOR, ""),
}
# No discovery of clouds, and no inlining or debug data: all three take long to compile.
_FLAGS = (
    "-tags=remove_all_sd,enable_kubernetes_sd",
    "-gcflags=all=-l -dwarf=false",
    "-ldflags=-s -w",
)


def program(name):
    key = cache.fingerprint(_PACKAGES, _FLAGS)
    return cache.entry(f"built-programs-{key}", _build) / name


def _build(folder):
    with tools.go_module(folder) as (go, work):
        found = json.loads(go("mod", "download", "-json", GRAFANA_OPERATOR))
        _copy_without_grafana(Path(found["Dir"]), work / "grafana-operator")
        go("mod", "edit", f"-replace={GRAFANA_OPERATOR}=./grafana-operator")
        wanted = (module.replace("@", f"{package}@") for module, package in _PACKAGES.values())
        go("get", CLUSTER_API_TYPES, *wanted)
        for name, (module, package) in _PACKAGES.items():
            go("build", *_FLAGS, "-o", folder / name, module.partition("@")[0] + package)


def _copy_without_grafana(source, target):
    """Leave out the one function of grafana-operator that imports Grafana's own code.

    That code is under the AGPL. The function serves a feature flag that is off by default, and a
    kind, GrafanaFolder, that Ringkeeper does not write.
    """
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    imports = r".*github\.com/grafana/grafana/.*\n"
    for file, pattern, replacement in (
        ("go.mod", imports, ""),
        ("controllers/folder_controller.go", imports, ""),
        ("controllers/folder_controller.go", r"(?s)func NewGenericFolderReconciler.*", ""),
        ("main.go", r"err = controllers\.NewGenericFolderReconciler.*", 'panic("left out")'),
    ):
        text, count = re.subn(pattern, replacement, (target / file).read_text())
        assert count, f"{file} no longer has {pattern}"
        (target / file).write_text(text)


@contextmanager
def process(lab, command, log, env=None):
    """It inherits no variable but PATH. The end of its log is printed when it stops."""
    env = {
        "PATH": os.environ["PATH"],
        "KUBECONFIG": str(lab.kubeconfig),
        MARK: f"{lab.state.id}/test/",
        **(env or {}),
    }
    with (
        log.open("ab") as output,
        subprocess.Popen(command, env=env, stdout=output, stderr=output) as running,
    ):
        try:
            yield running
        finally:
            running.terminate()
            try:
                running.wait(30)
            finally:
                running.kill()
                print(f"--- {log.name}", tail(log.read_text(errors="replace"), 30), sep="\n")
