"""Background processes that outlive the command that started them.

No process is ever signalled by number alone. Each carries its lab's random ID in its
environment, which also finds children and whatever a crash left unrecorded, and each signal
goes through a pidfd opened before that check, so a recycled pid cannot be hit.
"""

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from services.lab.commands import tail
from services.lab.errors import LabError

MARK = "RINGKEEPER_LAB_PROCESS"
# All of a lab's traffic is local, so the user's HTTP proxy must not carry it.
NO_PROXY = {"NO_PROXY": "*", "no_proxy": "*"}


@dataclass(frozen=True)
class Processes:
    directory: Path
    lab_id: str

    def log(self, name: str) -> Path:
        return self.directory / "logs" / f"{name}.log"

    def start(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> None:
        """Start `name`, unless it is running."""
        if self.pid(name):
            return
        with self.log(name).open("ab") as log:
            process = subprocess.Popen(
                command,
                cwd=self.directory,
                env={**os.environ, **NO_PROXY, **(env or {}), MARK: f"{self.lab_id}/{name}/"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._record(name).write_text(f"{process.pid} {_birth(process.pid)}")
        threading.Thread(target=process.wait, daemon=True).start()

    def pid(self, name: str) -> int | None:
        """The pid of `name` while it runs."""
        try:
            pid, birth = self._record(name).read_text().split()
        except (FileNotFoundError, ValueError):
            return None
        return int(pid) if _birth(int(pid)) == birth else None

    def wait_until(
        self, name: str, ready: Callable[[], object], what: str = "ready", timeout: float = 180
    ) -> None:
        """Wait for a condition that `name` brings about; fail at once if it exits."""
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.pid(name):
                raise self._failure(name, f"exited before it was {what}")
            if time.monotonic() > deadline:
                raise self._failure(name, f"was not {what} within {timeout:.0f} s")
            time.sleep(0.1)

    def kill(self, name: str | None = None) -> None:
        """Kill `name` and its children, or all of the lab's, and wait until they are gone."""
        mark = f"\0{MARK}={self.lab_id}/{f'{name}/' if name else ''}".encode()
        names = [name] if name else [path.name for path in self.directory.glob("pids/*")]

        def is_ours(pid: int) -> bool:
            # The record covers the instant within an exec when the environment reads as empty.
            if pid in recorded and self.pid(recorded[pid]) == pid:
                return True
            return mark in b"\0" + Path(f"/proc/{pid}/environ").read_bytes()

        recorded = {self.pid(each): each for each in names}
        while handles := _open_processes(is_ours):
            _kill_and_wait(handles)
        for each in names:
            self._record(each).unlink(missing_ok=True)

    def _record(self, name: str) -> Path:
        return self.directory / "pids" / name

    def _failure(self, name: str, what: str) -> LabError:
        log = self.log(name)
        ending = tail(log.read_text(errors="replace")) if log.exists() else ""
        return LabError(f"{name} {what}. The end of {log}:\n{ending}")


def _birth(pid: int) -> str | None:
    """What tells a live process from every other that had its number."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (OSError, ValueError):
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if state in "ZX" else f"{boot}:{fields[18]}"


def _open_processes(wanted: Callable[[int], bool]) -> list[int]:
    handles = []
    for pid in (int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()):
        with suppress(ProcessLookupError, FileNotFoundError, PermissionError):
            if pid != os.getpid() and wanted(pid):
                handles.append(os.pidfd_open(pid))
                still_wanted = False
                try:
                    still_wanted = wanted(pid)
                finally:
                    if not still_wanted:
                        os.close(handles.pop())
    return handles


def _kill_and_wait(handles: list[int]) -> None:
    try:
        for handle in handles:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
        for handle in handles:
            exited = select.poll()
            exited.register(handle, select.POLLIN)
            if not exited.poll(60_000):
                raise LabError("a process of the lab is still there 60 s after being killed")
    finally:
        for handle in handles:
            os.close(handle)
