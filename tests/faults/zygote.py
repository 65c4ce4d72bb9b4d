"""Starts `ringkeeper run` by forking a process that has imported it, to save a second a start.

Run as a program in a source tree, it takes one order a line and answers with a pid. It reaps no
child, so no pid is ever reused while the harness may still signal it.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from importlib import import_module
from pathlib import Path


class Forked:
    def __init__(self, pid: int) -> None:
        self.pid = pid

    def poll(self) -> int | None:
        state, *fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return os.waitstatus_to_exitcode(int(fields[-1])) if state == "Z" else None

    def send_signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        while self.poll() is None:
            time.sleep(0.005)


class Zygote:
    def __init__(self, tree: Path, env: dict[str, str]) -> None:
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=tree,
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self) -> "Zygote":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def run(self, services, env: dict[str, str], log: Path, interpreter: Path) -> Forked:
        order = [services, env, str(log), str(interpreter)]
        with self._lock:
            print(json.dumps(order), file=self._process.stdin, flush=True)
            return Forked(int(self._process.stdout.readline()))


def _serve() -> None:
    from services.cli.main import main
    from shared.api.services import SERVICES

    import_module("services.cli.run")
    import_module("shared.runtime.serve")
    for name in SERVICES:
        import_module(f"services.{name.replace('-', '_')}.service")
    gc.freeze()
    for line in sys.stdin:
        services, env, log, interpreter = json.loads(line)
        if pid := os.fork():
            print(pid, flush=True)
            continue
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.environ.update(env)
        sys.argv, sys.executable = ["ringkeeper", "run", *services], interpreter
        main()
        return


if __name__ == "__main__":
    _serve()
