"""A client of the simulator's control API. docs/development/simulator.md describes its calls."""

import json
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytest

ANY_POD = "*"


class SimulatorError(Exception):
    pass


@dataclass(frozen=True)
class Member:
    host_id: str
    pod: str
    datacenter: str
    rack: str
    address: str
    release: str
    up: bool
    leaving: bool
    tokens: list[int]
    volume: str | None
    snapshots: list[str]


@dataclass(frozen=True)
class Keyspace:
    strategy: str
    replicas: dict[str, int]
    empty_replicas: list[str]  # pods that lack rows which they should hold


@dataclass(frozen=True)
class Ring:
    name: str
    members: list[Member]  # in the order of their pods' names
    joining: list[str]
    islands: int  # groups of running members that hear each other; 1 when all is well
    keyspaces: dict[str, Keyspace]
    roles: dict[str, dict[str, bool]]

    def member(self, pod: str) -> Member:
        (member,) = (each for each in self.members if each.pod == pod)
        return member


@dataclass(frozen=True)
class Entry:
    at: float  # time.monotonic()
    pod: str
    kind: str
    detail: str
    name: str = ""


class Simulator:
    """Sees and disturbs one namespace only, so tests can share a lab."""

    def __init__(self, url: str, namespace: str) -> None:
        self._url = url.rstrip("/")
        self._space = f"/namespaces/{namespace}"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._cut_off: set[str] = set()

    def of(self, namespace: str) -> "Simulator":
        return Simulator(self._url, namespace)

    def rings(self) -> list[Ring]:
        return [_ring(**ring) for ring in self._call(self._space)["rings"]]

    def ring(self) -> Ring:
        rings = self.rings()
        assert len(rings) == 1, f"expected one ring, found {len(rings)}"
        return rings[0]

    def members(self) -> list[Member]:
        return [member for ring in self.rings() for member in ring.members]

    def modes(self) -> dict[str, str]:
        """The operation mode of each running Cassandra process, by pod."""
        return self._call(self._space)["processes"]

    def violations(self) -> list[Entry]:
        return [Entry(**each) for each in self._call(self._space)["violations"]]

    def most_down(self) -> int:
        return self._call(self._space)["most_down"]

    def reset_most_down(self) -> None:
        self._call(f"{self._space}/reset-most-down", {})

    def log(
        self, kind: str | None = None, name: str | None = None, pod: str | None = None
    ) -> list[Entry]:
        entries = (Entry(**each) for each in self._call(f"{self._space}/log"))
        return [
            each
            for each in entries
            if kind in (None, each.kind) and name in (None, each.name) and pod in (None, each.pod)
        ]

    def tap(self, port: int | None) -> None:
        """Have each request that changes something reported to this port of 127.0.0.1."""
        self._call(f"{self._space}/tap", {"port": port})

    def hold(self, pod: str, action: str) -> None:
        self._pod(pod, "fault", effect="hold", action=action)

    def release(self, pod: str, action: str) -> None:
        self._call(f"{self._space}/clear", {"pod": pod, "effect": "hold", "action": action})

    @contextmanager
    def holding(self, pod: str, action: str) -> Iterator[None]:
        self.hold(pod, action)
        try:
            yield
        finally:
            self.release(pod, action)

    def fail(self, pod: str, action: str, times: int | None = None) -> None:
        self._pod(pod, "fault", effect="fail", action=action, times=times)

    def drop(self, pod: str, action: str, times: int | None = 1, hang_up: bool = False) -> None:
        self._pod(pod, "fault", effect="reset" if hang_up else "drop", action=action, times=times)

    def break_management(self, pod: str, how: str) -> None:
        """`how` is "error", "hang" or "empty"."""
        effect = {"error": "fail", "hang": "drop", "empty": "empty"}[how]
        self._pod(pod, "fault", effect=effect, action="management")

    def clear(self, pod: str | None = None, action: str | None = None) -> None:
        self._call(f"{self._space}/clear", {"pod": pod, "action": action})

    def crash(self, pod: str, keep_down: bool = False) -> None:
        """Kept down, it crash-loops until `clear(pod)`, in a new pod of that name too."""
        if keep_down:
            self.fail(pod, "start")
        self._pod(pod, "crash")

    def crash_program(self, pod: str, container: str) -> None:
        self._pod(pod, "crash", container=container)

    def make_unhealthy(self, pod: str) -> None:
        """Its stand-in programs answer 503 until `clear(pod)`, while the pod stays Ready."""
        self.fail(pod, "health")

    def stop_transports(self, pod: str, drain: bool = False) -> None:
        self._pod(pod, "stop-transports", drain=drain)

    def expire_repairs(self, pod: str) -> None:
        """As after a day: it no longer says that its running repairs are in progress."""
        self._pod(pod, "expire-repairs")

    def wipe(self, pod: str) -> None:
        self._pod(pod, "wipe")

    def fill_disk(self, pod: str) -> None:
        self._pod(pod, "fill-disk")

    def set_load(self, pod: str, load_bytes: int) -> None:
        self._pod(pod, "load", bytes=load_bytes)

    def set_next_address(self, pod: str, address: str) -> None:
        self._pod(pod, "address", address=address)

    def isolate(self, *pods: str) -> None:
        for pod in pods:
            self._pod(pod, "isolate")

    def cut_off(self, pod: str, is_cut_off: bool = True) -> None:
        """As on a lost node, before Kubernetes knows: it answers nobody, and stays Ready."""
        self._pod(pod, "cut-off", ready=not is_cut_off)

    def add_guest(self, pod: str, alive: bool = True, address: str | None = None) -> str:
        """Add a tokenless gossip member to this pod's ring, and return its address."""
        return self._pod(pod, "guest", state="alive" if alive else "dead", address=address)

    def remove_guest(self, pod: str, address: str) -> None:
        self._pod(pod, "guest", state="gone", address=address)

    def start_foreign(self, name: str, cluster_name: str, datacenter: str, **settings: Any) -> str:
        """Start a node outside Kubernetes, and return its address."""
        usual = {"rack": "rack1", "version": "5.0.6", "auth": True, "heap_mib": 512}
        given = {"cluster_name": cluster_name, "datacenter": datacenter, "num_tokens": 16}
        return self._pod(name, "start-foreign", **usual | given | settings)

    def decommission_foreign(self, name: str) -> None:
        self._pod(name, "decommission-foreign")

    def stop_foreign(self) -> None:
        self._call(f"{self._space}/stop-foreign", {})

    def set_node_ready(self, node: str, ready: bool) -> None:
        """Affects every pod on the node: use a node of your own, or mark the test exclusive."""
        (self._cut_off.discard if ready else self._cut_off.add)(node)
        self._call(f"/nodes/{node}", {"ready": ready})

    def undo(self) -> None:
        """Lift every fault, so that nothing keeps the namespace from being deleted."""
        self.clear()
        self.stop_foreign()
        for node in list(self._cut_off):
            try:
                self.set_node_ready(node, True)
            except SimulatorError as error:
                if "no simulated node" not in str(error):
                    raise

    def _pod(self, pod: str, verb: str, **body: object) -> Any:
        return self._call(f"{self._space}/pods/{pod}/{verb}", body)

    def _call(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        try:
            with self._opener.open(self._url + path, data, timeout=30) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise SimulatorError(error.read().decode()) from None


def _ring(members: list[dict], keyspaces: dict[str, dict], **rest: Any) -> Ring:
    return Ring(
        members=[Member(**each) for each in members],
        keyspaces={name: Keyspace(**each) for name, each in keyspaces.items()},
        **rest,
    )


@pytest.fixture
def simulator(lab: Any, namespace: str) -> Iterator[Simulator]:
    client = Simulator(lab.url("simulator"), namespace)
    yield client
    client.undo()
