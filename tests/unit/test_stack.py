"""The tests' own stack leaves no process behind."""

import signal
import subprocess

import pytest

from tests.support import stack


def test_a_service_that_ignores_its_shutdown_is_reported_and_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(stack, "END_SECONDS", 0.05)
    services = stack.Stack(None, "shop", tmp_path)
    deaf = ["sh", "-c", "trap '' TERM; echo; read _"]
    with subprocess.Popen(deaf, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        services.running.append(stack.Running(("watcher",), process, 0, tmp_path / "log"))
        with pytest.raises(subprocess.TimeoutExpired):
            services.stop()
        assert process.poll() == -signal.SIGKILL
    assert services.running == []
