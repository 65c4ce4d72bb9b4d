"""Real Prometheus, promtool, Chromium and the operators' CRDs, and ways to ask them things."""

import base64
import json
import os
import re
import shutil
import subprocess
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from services.lab import cache
from services.lab.client import is_ready
from services.lab.commands import run
from services.lab.extras import prometheus
from services.lab.state import free_ports
from shared.api import monitoring
from tests.support.go_modules import GRAFANA_OPERATOR, PROMETHEUS_OPERATOR, manifests
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
_CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def promtool(*arguments):
    """From PATH, or else unpacked from Debian's package: installing that starts a server."""

    def unpack(folder):
        with tempfile.TemporaryDirectory(dir=folder) as work:
            run("apt-get", "download", "prometheus", cwd=Path(work))
            run("dpkg-deb", "--extract", *Path(work).glob("*.deb"), work)
            shutil.move(Path(work) / "usr/bin/promtool", folder)

    if not (shutil.which("promtool") or shutil.which("apt-get")):
        pytest.skip("ALERTS NOT TESTED. Put promtool on PATH.")
    return run(shutil.which("promtool") or cache.entry("promtool", unpack) / "promtool", *arguments)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("STATUS PAGE NOT TESTED. Install chromium, or name one in CHROMIUM.")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS)


def operator_crds():
    """Of the kinds that Ringkeeper writes, as the two operators publish them."""
    sources = (
        (
            PROMETHEUS_OPERATOR,
            "example/prometheus-operator-crd",
            monitoring.PROMETHEUS_OPERATOR_KINDS,
        ),
        (GRAFANA_OPERATOR, "config/crd/bases", monitoring.GRAFANA_OPERATOR_KINDS),
    )
    return [
        crd
        for module, place, kinds in sources
        for crd in manifests(module, *(f"{place}/*_{kind.plural}.yaml" for kind in kinds))
    ]


class Prometheus:
    def __init__(self, address, port=9090, login=None):
        pair = login and base64.b64encode(f"{login.username}:{login.password}".encode()).decode()
        self._headers = {"Authorization": f"Basic {pair}"} if login else {}
        self._url = f"http://{address}:{port}/api/v1"

    def api(self, path, **parameters):
        url = f"{self._url}/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            with _DIRECT.open(
                urllib.request.Request(url, headers=self._headers), timeout=30
            ) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None
        except urllib.error.URLError as error:
            raise error.reason from None  # so that a wait takes a refusal for "not yet"

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def without_data(self, dashboards, **chosen):
        """The queries that give nothing, or nothing but NaN."""
        return [
            query
            for query in queries(dashboards, **chosen)
            if all(each["value"][1] == "NaN" for each in self.query(query))
        ]


def queries(dashboards, **chosen):
    """Of every panel and drop-down, as Grafana sends them. A variable not chosen is at All."""
    for board in map(json.loads, dashboards):
        variables = [each for each in board["templating"]["list"] if each["type"] == "query"]
        values = {each["name"]: each["allValue"] for each in variables}
        values |= {"__rate_interval": "5m", **chosen}
        found = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
        for each in variables:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", each["query"]).groups()
            found.append(
                f'label_replace({series}, "has", "1", "{label}", ".+") and on (has) '
                'label_replace(vector(1), "has", "1", "", "")'
            )
        for query in found:
            yield re.sub(r"\$(\w+)", lambda match, values=values: values[match[1]], query)


def scraping(ports, rules, folder):
    """A real Prometheus that scrapes these ports of this machine."""
    job = {
        "job_name": "ringkeeper",
        "honor_labels": True,
        "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    return running_in(folder)


@contextmanager
def running_in(folder):
    """With the prometheus.yml there, and no environment from which to find a Kubernetes."""
    (port,) = free_ports(1)
    command = [prometheus.program(), f"--web.listen-address=127.0.0.1:{port}", "--log.level=warn"]
    with subprocess.Popen(command, cwd=folder, env={}) as process:
        try:
            eventually(lambda: is_ready(port, "/-/ready"))
            yield Prometheus("127.0.0.1", port)
        finally:
            process.kill()
