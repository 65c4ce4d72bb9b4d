"""Faults that strike the whole lab. Many sites wait at their points, and share one fault."""

import shutil
import signal
import subprocess
import threading
from collections.abc import Callable
from os import kill

from services.lab.lab import Lab

_CONTROL_PLANE = ("apiserver", "controller-manager", "scheduler")


class Wave:
    """A barrier that its parties may leave."""

    def __init__(self, parties: int, actions: list[Callable[[], None]]) -> None:
        self._parties, self._actions = parties, actions
        self._waiting = self._round = 0
        self._changed = threading.Condition()
        self._failure: Exception | None = None
        self.meetings = len(actions)  # in each workload

    def meet(self) -> None:
        with self._changed:
            ours = self._round
            self._waiting += 1
            self._act_if_all_wait()
            self._changed.wait_for(lambda: self._round > ours)
        if self._failure:
            raise self._failure

    def leave(self) -> None:
        """Return once all have left, since a restore would bring back what is cleared sooner."""
        with self._changed:
            self._parties -= 1
            self._act_if_all_wait()
            self._changed.wait_for(lambda: not self._parties)

    def _act_if_all_wait(self) -> None:
        if self._waiting and self._waiting >= self._parties:
            try:
                self._actions[self._round % self.meetings]()
            except Exception as error:
                self._failure = error
            self._waiting, self._round = 0, self._round + 1
        self._changed.notify_all()


def restart_api_server(lab: Lab) -> None:
    """Kubernetes' controllers go too: after many restarts, their watches pause for minutes."""
    for name in reversed(_CONTROL_PLANE):
        lab.stop(name)
    for name in _CONTROL_PLANE:
        lab.start(name)


def save_etcd(lab: Lab) -> None:
    pid = lab.processes.pid("etcd")
    kill(pid, signal.SIGSTOP)
    try:
        # Its log files are mostly holes.
        subprocess.run(
            ["cp", "-aT", "--sparse=always", "etcd", "etcd.saved"], cwd=lab.directory, check=True
        )
    finally:
        kill(pid, signal.SIGCONT)


def restore_etcd(lab: Lab) -> None:
    """As Kubernetes advises, its own controllers are restarted. Ringkeeper is not."""
    parts = ("etcd", *_CONTROL_PLANE)
    for name in reversed(parts):
        lab.stop(name)
    shutil.rmtree(lab.directory / "etcd")
    (lab.directory / "etcd.saved").rename(lab.directory / "etcd")
    for name in parts:
        lab.start(name)
