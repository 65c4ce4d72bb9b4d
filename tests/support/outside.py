"""A machine outside a lab's Kubernetes, and a stand-in for a cloud's load balancers."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from ipaddress import ip_network
from pathlib import Path

from services.lab.client import ApiError
from services.lab.commands import run
from shared.api import kinds
from shared.api.objects import name_of
from tests.support.waiting import eventually

BALANCERS = ip_network("10.79.0.0/24")
ROUTER, MACHINE = "10.80.0.1", "10.80.0.2"
PROBE = """
import socket, sys
for port in sys.argv[2:]:
    with socket.socket() as stream:
        stream.settimeout(1)
        if not stream.connect_ex((sys.argv[1], int(port))):
            print(port)
"""
# Appended to a program that has made `cluster` and `session`. It answers each line of its input.
LOAD = """
import collections, json, select, sys, time
session.execute("CREATE KEYSPACE IF NOT EXISTS app WITH replication = "
    "{'class': 'NetworkTopologyStrategy', 'dc1': %d}" % len(cluster.metadata.all_hosts()),
    timeout=60)
session.execute("CREATE TABLE IF NOT EXISTS app.rows (id bigint PRIMARY KEY)", timeout=60)
written, used, failed = set(), collections.deque(maxlen=30), collections.Counter()
while True:
    if select.select([sys.stdin], [], [], 0.05)[0]:
        if not sys.stdin.readline():
            break
        found = {row.id for row in session.execute("SELECT id FROM app.rows", timeout=30)}
        report = {"written": len(written), "lost": len(written - found), "failed": failed}
        print(json.dumps({**report, "used": sorted(set(used))}), flush=True)
    try:
        key = time.time_ns()
        result = session.execute("INSERT INTO app.rows (id) VALUES (%s)", [key], timeout=30)
        written.add(key)
        used.append(result.response_future.coordinator_host.address)
    except Exception as error:
        failed[repr(error)[:200]] += 1
"""


class Balancers:
    """A stand-in: it gives each LoadBalancer Service an address, which kube-proxy then serves."""

    def __init__(self, kube, namespace):
        self._kube, self._namespace = kube, namespace
        self._free = BALANCERS.hosts()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def assign(self, service):
        address = str(next(self._free))
        status = {"status": {"loadBalancer": {"ingress": [{"ip": address}]}}}
        self._kube.patch(kinds.SERVICE, service, status, self._namespace, subresource="status")
        return address

    def _serve(self):
        while not self._stop.wait(0.5):
            for each in self._kube.list(kinds.SERVICE, self._namespace):
                if each["spec"]["type"] == "LoadBalancer" and not each["status"]["loadBalancer"]:
                    with suppress(ApiError):  # it has just been deleted
                        self.assign(name_of(each))


class Outside:
    def __init__(self, pid):
        self._enter = ["nsenter", f"--net=/proc/{pid}/ns/net", "--"]

    def run(self, *command, **options):
        return run(*self._enter, *command, **options)

    def open_ports(self, address, ports):
        found = self.run(sys.executable, "-c", PROBE, address, *map(str, ports))
        return set(map(int, found.split()))

    @contextmanager
    def under_load(self, program, folder):
        """Yields a function that reports on the load. `used` is of its last 30 writes."""
        command = [*self._enter, sys.executable, "-u", "-c", program + LOAD]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=folder, **pipes) as client:

            def report():
                print(file=client.stdin, flush=True)
                return json.loads(client.stdout.readline())

            try:
                print("The driver found", client.stdout.readline())
                report()
                yield report
            finally:
                client.kill()


@contextmanager
def outside_machine(lab):
    """From within the lab's network. It has routes to the balancers and the Nodes, and no other."""
    ranges = lab.state.addresses.primary
    node = lab.nodes()[0]["status"]["addresses"][0]["address"]
    with subprocess.Popen(["unshare", "--net", "sleep", "infinity"]) as holder:
        try:
            eventually(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
            link, machine = f"out{holder.pid}", Outside(holder.pid)
            router = [
                f"link add {link} type veth peer name eth0 netns {holder.pid}",
                f"address replace {ROUTER}/30 dev {link}",
                f"link set {link} up",
                f"route replace {BALANCERS} via {node}",
            ]
            own = ["link set lo up", f"address add {MACHINE}/30 dev eth0", "link set eth0 up"]
            own += [f"route add {each} via {ROUTER}" for each in (BALANCERS, ranges.nodes)]
            run("ip", "-batch", "-", stdin="\n".join([*router, ""]))
            machine.run("ip", "-batch", "-", stdin="\n".join([*own, ""]))
            yield machine
        finally:
            holder.kill()
