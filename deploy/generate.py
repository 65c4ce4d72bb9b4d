"""Writes every generated file. From the repository's root: python -m deploy.generate"""

import re
from collections.abc import Callable
from pathlib import Path

from deploy import reference, service_entries
from services.cli import crds
from services.lab import tools
from services.lab.commands import run

ROOT = Path(__file__).parents[1]

_MANIFESTS_HEAD = """\
# Generated from deploy/chart by `python -m deploy.generate`. Do not edit.
# It needs deploy/crds and the Secret ringkeeper-nats: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: ringkeeper
  labels:
    pod-security.kubernetes.io/enforce: restricted
"""
# A file that everyone shares can hold no password and no key.
_MANIFEST_VALUES = (
    "crds.install=false",
    "monitoring.dashboards=false",
    "nats.existingSecret=ringkeeper-nats",
    "nats.tls.enabled=false",
)


def manifests(chart: Path = ROOT / "deploy/chart") -> str:
    release = ("ringkeeper", chart, "--namespace=ringkeeper")
    rendered = run(tools.helm(), "template", *release, f"--set={','.join(_MANIFEST_VALUES)}")
    return _MANIFESTS_HEAD + re.sub(r"^(# Source: .*)?\n", "", rendered, flags=re.MULTILINE)


GENERATED: dict[str, Callable[[], str]] = {
    **service_entries.FILES,
    "deploy/crds/ringkeeper.yaml": crds.render,
    "deploy/manifests/ringkeeper.yaml": manifests,
    "docs/reference.md": reference.render,
}

if __name__ == "__main__":
    for name, render in GENERATED.items():
        (ROOT / name).write_text(render())
