"""One test's own NATS and Ringkeeper processes, limited to its namespace."""

import http.client
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from services.lab.client import is_ready
from services.lab.commands import tail
from services.lab.lab import Lab
from services.lab.nats import Nats
from services.lab.processes import MARK
from tests.support.ports import Ports
from tests.support.waiting import eventually

RING_SERVICES = ("watcher", "cassandra", "aggregator")
END_SECONDS = 60


@dataclass(frozen=True)
class Running:
    """One `ringkeeper run` process."""

    names: tuple[str, ...]
    process: subprocess.Popen
    port: int
    log: Path

    def get(self, path: str) -> str:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def metric(self, name: str, /, **labels: str) -> float:
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


class Stack:
    def __init__(self, lab: Lab, namespace: str, directory: Path) -> None:
        self.lab = lab
        self.namespace = namespace
        self.directory = directory
        self.ports = Ports()
        self.nats = Nats(directory / "nats", self.ports.reserve(), secrets.token_hex(16))
        self.nats_url = self.nats.url
        self.python: Sequence[str | Path] = (sys.executable,)  # runs the services
        self.settings: dict[str, str] = {}  # variables for every service
        self.running: list[Running] = []
        self._nats_process: subprocess.Popen | None = None
        self._logs: list[Path] = []

    def __enter__(self) -> "Stack":
        self.start_nats()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.stop_nats()
        self.ports.close()

    def environment(self) -> dict[str, str]:
        """For running a `ringkeeper` command against this stack."""
        own = {"RINGKEEPER_NATS_URL": self.nats_url, "RINGKEEPER_NAMESPACES": self.namespace}
        return os.environ | self.lab.environment() | own

    def electing(self, lease_seconds: int) -> dict[str, str]:
        """An `env` for `start`: leader election, through Leases in this namespace."""
        return {
            "RINGKEEPER_LEADER_ELECTION": "true",
            "RINGKEEPER_LEASE_SECONDS": str(lease_seconds),
            "RINGKEEPER_NAMESPACE": self.namespace,
        }

    def start(
        self, *names: str, env: Mapping[str, str] | None = None, wait: bool = True
    ) -> Running:
        """Run the named services, by default those that a ring needs, in one new process."""
        names = names or RING_SERVICES
        port = self.ports.reserve()
        log = self.directory / f"{len(self._logs) + 1}-{'+'.join(names)}.log"
        self._logs.append(log)
        address = {"RINGKEEPER_HTTP_HOST": "127.0.0.1", "RINGKEEPER_HTTP_PORT": str(port)}
        command = [*self.python, "-m", "services.cli", "run", *names]
        process = self._spawn(command, log, address | self.settings | dict(env or {}))
        self.running.append(started := Running(names, process, port, log))
        if wait:
            _wait_until(lambda: is_ready(port), process, log)
        return started

    def stop(self, *which: str | Running) -> None:
        """Shut down the processes that run these services, by default all."""
        self._end(which, signal.SIGTERM)

    def kill(self, *which: str | Running) -> None:
        """Like `stop`, but as a crash."""
        self._end(which, signal.SIGKILL)

    def start_nats(self) -> None:
        if not self._nats_process:
            log = self.directory / "nats.log"
            self._nats_process = self._spawn(self.nats.command(), log, {})
            _wait_until(self.nats.is_ready, self._nats_process, log)

    def stop_nats(self, wipe: bool = False) -> None:
        if self._nats_process:
            self._nats_process.kill()
            self._nats_process.wait()
            self._nats_process = None
        if wipe:
            self.nats.wipe()

    def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the samples with these labels over all running processes; 0 if none."""
        return sum(each.metric(name, **labels) for each in self.running)

    def logs(self) -> str:
        """All that any service has logged, stopped ones included."""
        return "".join(log.read_text(errors="replace") for log in self._logs)

    def log_endings(self) -> dict[str, str]:
        return {log.name: tail(log.read_text(errors="replace"), 80) for log in self._logs}

    def _spawn(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str]
    ) -> subprocess.Popen:
        # Marked as the lab's, so that `lab down` ends it even if the test run is killed.
        mark = {MARK: f"{self.lab.state.id}/test/"}
        with log.open("ab") as output:
            return subprocess.Popen(
                command,
                env=self.environment() | mark | dict(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def _end(self, which: Sequence[str | Running], how: signal.Signals) -> None:
        chosen = [
            each
            for each in self.running
            if not which or each in which or any(name in which for name in each.names)
        ]
        assert chosen or not which, f"nothing runs {which}"
        for each in chosen:
            each.process.send_signal(how)
        try:
            for each in chosen:
                each.process.wait(timeout=END_SECONDS)
        finally:  # A shutdown that hangs fails the test, and must not disturb the next.
            for each in chosen:
                each.process.kill()
                each.process.wait()
                self.running.remove(each)


def _wait_until(ready: Callable[[], bool], process: subprocess.Popen, log: Path) -> None:
    eventually(lambda: process.poll() is not None or ready(), interval=0.05)
    assert process.poll() is None, f"{log.stem} exited:\n{tail(log.read_text())}"
