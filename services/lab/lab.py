"""A local Kubernetes with NATS and Ringkeeper's services. The `lab` commands are thin over it.

All that is known about a lab is in its directory, so any process may attach to one.
"""

import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from services.lab import (
    cache,
    control_plane,
    credentials,
    extras,
    host,
    images,
    links,
    network,
    state,
    tools,
)
from services.lab.addresses import SITES, IpFamily
from services.lab.client import SERVICE_ACCOUNT, STORAGE_CLASS, ApiError, Json, Kube, is_ready
from services.lab.control_plane import Command
from services.lab.errors import LabError
from services.lab.maven import DEFAULT_CASSANDRA, java_release
from services.lab.nats import Nats
from services.lab.nodes import Nodes
from services.lab.processes import Processes
from services.lab.provisioner import DEFAULT_CLASS, ENFORCED_CLASS
from services.lab.real_nodes import RealNodes
from services.lab.state import State
from shared.api.caching import cached_property
from shared.api.crds import all_crds
from shared.api.kinds import CRD, NODE
from shared.api.machines import ZONE
from shared.api.objects import has_condition, name_of
from shared.api.services import SERVICES

CONTROL_PLANE: dict[str, Callable[[State], Command]] = {
    "etcd": control_plane.etcd,
    "apiserver": control_plane.apiserver,
    "controller-manager": control_plane.controller_manager,
    "scheduler": control_plane.scheduler,
}
PUBLISHED = ("apiserver", "nats", *SERVICES)
ZONES = "abc"

log = logging.getLogger(__name__)


class Lab:
    def __init__(self, directory: Path | str | None = None) -> None:
        self.directory = Path(directory or state.default_directory()).resolve()
        self.kubeconfig = self.directory / "kubeconfig"

    @property
    def state(self) -> State:
        return State.read(self.directory)

    @property
    def processes(self) -> Processes:
        return Processes(self.directory, self.state.id)

    @property
    def nats(self) -> Nats:
        return Nats(self.directory / "nats", self.state.ports["nats"], self.state.nats_password)

    @cached_property
    def kube(self) -> Kube:
        if not self.kubeconfig.exists():
            raise LabError(f"no lab is up in {self.directory}; run `ringkeeper lab up`")
        return Kube(self.kubeconfig)

    def url(self, name: str) -> str:
        """Where a service, or the simulator, serves HTTP."""
        return f"http://127.0.0.1:{self.state.ports[name]}"

    def environment(self) -> dict[str, str]:
        """What a Ringkeeper service or command needs to use this lab."""
        hubs = ",".join(each.hub for each in self.state.addresses.ranges)
        return {
            "KUBECONFIG": str(self.kubeconfig),
            "RINGKEEPER_NATS_URL": self.nats.url,
            "RINGKEEPER_HELPER_IMAGE": self.state.helper_image,
            "RINGKEEPER_CALLS_FROM": "127.0.0.0/8" if self.state.simulated else hubs,
            "RINGKEEPER_LAB_DIR": str(self.directory),
        }

    def up(
        self,
        *,
        simulate: bool = False,
        nodes: int = 3,
        services: bool = True,
        cassandra: Sequence[str] = (),
        extra_images: Sequence[str] = (),
        ip_family: IpFamily | None = None,
        site: int | None = None,
    ) -> None:
        """Start whatever is not running, and return when all of it is ready.

        Without `ip_family` or `site`, a lab keeps what it has, and a new one is IPv4 and site 1.
        """
        if site is not None and site not in SITES:
            raise LabError(f"--site {site} is not between {SITES[0]} and {SITES[-1]}")
        if simulate and site not in (None, SITES[0]):
            raise LabError(f"--site {site} needs real nodes; simulated ones have no network")
        if simulate and ip_family not in (None, IpFamily.IPV4):
            raise LabError(f"--ip-family {ip_family} needs real nodes; simulated ones are IPv4")
        for version in cassandra:
            java_release(version)
        for name in extra_images:
            extras.require(name)
        host.require(self.directory, real_nodes=not simulate)
        if ip_family and not simulate:
            host.require_family(ip_family)
        if state.is_unused(self.directory):
            self.directory.mkdir(parents=True, exist_ok=True)
        with state.held(self.directory, exclusive=True):
            self._claim(simulate, ip_family, site)
            was_running = self.processes.pid("etcd")
            try:
                self._install((DEFAULT_CASSANDRA, *cassandra), extra_images)
                self._start_cluster(nodes)
                self._start(*(SERVICES if services else ()))
            except BaseException:
                if not was_running:  # The logs stay until `down`.
                    self.processes.kill()
                raise

    def down(self) -> None:
        """End every process of the lab and delete its directory."""
        if state.is_unused(self.directory):
            return
        with state.held(self.directory, exclusive=True):
            if state.is_unused(self.directory):
                return
            self.processes.kill()
            if real := self._real_nodes():
                real.destroy_all()
            state.remove(self.directory)
        if kube := self.__dict__.pop("kube", None):
            kube.close()

    def start(self, name: str, *, wipe: bool = False) -> None:
        """Start a service, `nats` or a part of the control plane, and wait until it is ready."""
        with self._changing(name, wipe):
            if wipe:
                self.processes.kill(name)
                self.nats.wipe()
            self._start(name)

    def stop(self, name: str, *, wipe: bool = False) -> None:
        """Kill it, as a crash would."""
        with self._changing(name, wipe):
            self.processes.kill(name)
            if wipe:
                self.nats.wipe()

    def add_node(
        self, name: str, labels: Mapping[str, str] | None = None, taints: Sequence[str] = ()
    ) -> None:
        """Taints are spelled as for kubectl: `key=value:NoSchedule`."""
        with state.held(self.directory, exclusive=False):
            self._nodes().add(name, labels or {}, taints)

    def kill_node(self, name: str) -> None:
        with state.held(self.directory, exclusive=False):
            self._nodes().kill(name)

    def nodes(self) -> list[Json]:
        return self.kube.list(NODE)

    def link(self, other: "Lab") -> None:
        """Let the nodes and pods of both labs reach each other, or mend a link that was cut."""
        links.connect(self.processes, other.processes)

    def cut(self, other: "Lab") -> None:
        links.cut(self.processes, other.processes)

    def load(self, archive: Path) -> None:
        """Make a saved image available on every node, present and future."""
        with state.held(self.directory, exclusive=False):
            if not (real := self._real_nodes()):
                raise LabError("simulated nodes run no images, so there is nothing to load")
            real.load(archive)

    def add_image(self, name: str) -> None:
        """Build one of the `extras` and make it available. Simulated nodes need none."""
        extras.require(name)
        with state.held(self.directory, exclusive=False):
            if real := self._real_nodes():
                real.load_once(extras.archive(name))

    def command(self, command: Sequence[str]) -> tuple[Command, dict[str, str]]:
        """The command line and environment that run `command` in the lab."""
        folders = [self.directory / "bin", Path(sys.executable).parent, *os.get_exec_path()]
        env = os.environ | self.environment() | {"PATH": os.pathsep.join(map(str, folders))}
        if not shutil.which(command[0], path=env["PATH"]):
            raise LabError(f"{command[0]}: command not found")
        return [*self._inside(), *command], env

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Let this thread, and all that it starts meanwhile, reach pod addresses."""
        simulated = self.state.simulated
        with nullcontext() if simulated else network.entered(network.hub(self.processes)):
            yield

    def _claim(self, simulate: bool, ip_family: IpFamily | None, site: int | None) -> None:
        if state.is_unused(self.directory):
            self.directory.chmod(0o700)
            listeners = (*PUBLISHED, "etcd", "etcd-peer", "simulator")
            family = ip_family or IpFamily.IPV4
            State.new(
                simulated=simulate, listeners=listeners, ip_family=family, site=site or SITES[0]
            ).write(self.directory)
        elif not (self.directory / state.MARKER).exists():
            raise LabError(f"{self.directory} holds other files; give a new or empty directory")
        elif self.state.simulated != simulate:
            mode = "simulated" if self.state.simulated else "real"
            raise LabError(f"the lab in {self.directory} has {mode} nodes; take it down first")
        elif ip_family not in (None, present := self.state.ip_family):
            raise LabError(f"the lab in {self.directory} is {present}; take it down first")
        elif site not in (None, number := self.state.site):
            raise LabError(f"the lab in {self.directory} is site {number}; take it down first")
        for folder in ("bin", "locks", "logs", "pids"):
            (self.directory / folder).mkdir(exist_ok=True)
        if not self.kubeconfig.exists():
            credentials.write(self.directory, self.state)

    def _install(self, cassandra: Sequence[str], extra_images: Sequence[str]) -> None:
        with ThreadPoolExecutor() as pool:
            installing = pool.submit(tools.install_control_plane)
            if real := self._real_nodes():
                built = images.build(cassandra, extra_images)
                real.provide(built)
                self.state.model_copy(update={"helper_image": built.helper}).write(self.directory)
            installing.result()
        for program in (tools.kubernetes("kubectl"), tools.helm()):
            link = self.directory / "bin" / program.name
            link.unlink(missing_ok=True)
            link.symlink_to(program)

    def _start_cluster(self, count: int) -> None:
        log.info("Starting Kubernetes and NATS")
        simulated = self.state.simulated
        if not simulated and not self.processes.pid(network.HOLDER):
            self.processes.kill()  # Any survivor is in a network that nobody can enter now.
            network.start(self.processes, self.state.addresses)
        if not simulated:
            ports = [str(self.state.ports[name]) for name in PUBLISHED]
            relay = _python("services.lab.relay", network.hub(self.processes), *ports)
            self.processes.start("relay", relay)
        self._start("etcd", "apiserver", "nats")
        crds = [self.kube.apply(CRD, crd) for crd in all_crds()]
        # An API server that died while installing a CRD takes it up again only on a change.
        touched = {"metadata": {"annotations": {"ringkeeper.dev/touched": str(time.time())}}}
        for crd in crds:
            if has_condition(crd, "NamesAccepted") and not has_condition(crd, "Established"):
                self.kube.patch(CRD, name_of(crd), touched)
        self.kube.apply(STORAGE_CLASS, DEFAULT_CLASS)
        self.kube.apply(STORAGE_CLASS, ENFORCED_CLASS)
        self.processes.wait_until(
            "apiserver",
            lambda: all(has_condition(self.kube.get(CRD, name_of(c)), "Established") for c in crds),
            "serving the CRDs",
        )
        self._start(*self._helpers(), "controller-manager", "scheduler")
        log.info("Starting %d %s nodes", count, "simulated" if simulated else "real")
        wanted: dict[str, dict[str, str]] = {name_of(node): {} for node in self.nodes()}
        for index in range(count):
            wanted.setdefault(f"node-{index + 1}", {ZONE: ZONES[index % len(ZONES)]})
        nodes = self._nodes()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: nodes.add(name, wanted[name], ()), wanted))

    def _start(self, *names: str) -> None:
        for name in names:
            env = self.environment()
            if name in SERVICES:
                log.info("Starting %s", name)
                env["RINGKEEPER_HTTP_HOST"] = "127.0.0.1"
                env["RINGKEEPER_HTTP_PORT"] = str(self.state.ports[name])
            env = control_plane.GO_TUNING if name in CONTROL_PLANE else env
            self.processes.start(name, [*self._inside(), *self._command_of(name)], env)
        for name in names:
            self.processes.wait_until(name, partial(self._is_ready, name))

    def _helpers(self) -> tuple[str, ...]:
        return "provisioner", "simulator" if self.state.simulated else "dns"

    def _command_of(self, name: str) -> Command:
        if name in CONTROL_PLANE:
            return CONTROL_PLANE[name](self.state)
        match name:
            case "nats":
                return self.nats.command()
            case "dns":
                return control_plane.dns(self.directory, self.state)
            case "provisioner":
                return _python("services.lab.provisioner", self.directory)
            case "simulator":
                (self.directory / name).mkdir(exist_ok=True)
                return _python(
                    "services.lab.simulator",
                    *("--kubeconfig", self.kubeconfig, "--state-dir", self.directory / name),
                    *("--port", str(self.state.ports[name])),
                )
            case _:
                return _python("services.cli", "run", name)

    def _is_ready(self, name: str) -> bool:
        try:
            match name:
                case "nats":
                    return self.nats.is_ready()
                case "apiserver":
                    self._require_running("etcd")
                    return self.kube.text("GET", "/readyz") == "ok"
                case "controller-manager":
                    return bool(self.kube.find(SERVICE_ACCOUNT, "default", "default"))
        except ApiError:
            return False
        if name == "simulator" or name in SERVICES:
            return is_ready(self.state.ports[name])
        return bool(self.processes.pid(name))

    def _require_running(self, name: str) -> None:
        self.processes.wait_until(name, lambda: self.processes.pid(name))

    @contextmanager
    def _changing(self, name: str, wipe: bool) -> Iterator[None]:
        names = (*SERVICES, "nats", *CONTROL_PLANE, *self._helpers())
        if name not in names:
            raise LabError(f"the lab has no {name!r}; choose from {', '.join(names)}")
        if wipe and name != "nats":
            raise LabError(f"only nats can be wiped, not {name}")
        lock = self.directory / "locks" / name
        with state.held(self.directory, exclusive=False), cache.locked(lock):
            yield

    def _inside(self) -> Command:
        return [] if self.state.simulated else network.inside(self.processes)

    def _real_nodes(self) -> RealNodes | None:
        return None if self.state.simulated else RealNodes(self.processes)

    def _nodes(self) -> Nodes:
        return Nodes(self.kube, self.processes, self._real_nodes())


def _python(module: str, *arguments: str | Path) -> Command:
    # -P: a folder in the lab's directory must not shadow a package of the same name.
    return [sys.executable, "-P", "-m", module, *arguments]
