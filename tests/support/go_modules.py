"""The releases of other projects that tests run against, and the manifests that they publish."""

import json
import re
from pathlib import Path

import yaml

from services.lab import cache, tools
from shared.api.monitoring import PROMETHEUS_IMAGE

# The module calls release 3.13.1 v0.313.1.
_MAJOR, _MINOR, _PATCH = re.search(r":v(\d+)\.(\d+)\.(\d+)", PROMETHEUS_IMAGE).groups()
PROMETHEUS = f"github.com/prometheus/prometheus@v0.{_MAJOR}{_MINOR:0>2}.{_PATCH}"
PROMETHEUS_OPERATOR = "github.com/prometheus-operator/prometheus-operator@v0.93.0"
GRAFANA_OPERATOR = "github.com/grafana/grafana-operator/v5@v5.24.0"
CLUSTER_API, CLUSTER_API_TYPES, CLUSTER_API_TESTS = (
    f"sigs.k8s.io/cluster-api{part}@v1.14.2" for part in ("", "/api", "/test")
)


def manifests(module, *patterns):
    """The objects in the module's YAML files that match these patterns, each at least one file."""

    def download(folder):
        with tools.go_module(folder) as (go, _):
            source, objects = Path(json.loads(go("mod", "download", "-json", module))["Dir"]), []
            for pattern in patterns:
                files = sorted(source.glob(pattern))
                assert files, f"{module} has no {pattern}"
                for file in files:
                    objects += filter(None, yaml.load_all(file.read_text(), yaml.CSafeLoader))
        (folder / "objects.json").write_text(json.dumps(objects))

    folder = cache.entry(f"manifests-{cache.fingerprint(module, patterns)}", download)
    return json.loads((folder / "objects.json").read_text())
