"""The chart's pods as processes on loopback: its environment and NATS configuration, no kubelet."""

import base64
import json
import re
import subprocess
from pathlib import Path
from urllib.request import urlopen

from services.lab import credentials, tools
from services.lab.client import is_ready
from services.lab.commands import tail
from services.lab.state import State
from shared.bus.connection import Bus
from shared.bus.login import Login
from tests.support.ports import Ports
from tests.support.waiting import eventually

_TLS = "/etc/nats/tls"


class ChartNats:
    """The rendered servers. Only their addresses, paths and certificate are changed."""

    def __init__(self, rendered, directory: Path):
        self._rendered = rendered
        self._directory = directory
        self.count = rendered.get("StatefulSet", "ringkeeper-nats")["spec"]["replicas"]
        self._reserved = Ports()
        self._ports = [
            {p: self._reserved.reserve() for p in (4222, 6222, 8222)} for _ in range(self.count)
        ]
        self._running = {}
        self.url = ",".join(f"tls://127.0.0.1:{each[4222]}" for each in self._ports)
        # A lab's certificate is for 127.0.0.1, and serves clients and servers alike.
        credentials.write(directory, State.new(simulated=True, listeners=["apiserver"]))
        self.pki = directory / "pki"
        for suffix in ("crt", "key"):
            (self.pki / f"control-plane.{suffix}").rename(self.pki / f"tls.{suffix}")

    def __enter__(self):
        try:
            for index in range(self.count):
                self.start(index)
            self.wait_until_healthy()
        except BaseException as error:
            error.add_note(tail(self.log()))
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for index in list(self._running):
            self.kill(index)
        self._reserved.close()

    def start(self, index):
        name = f"ringkeeper-nats-{index}"
        config = self._rendered.get("ConfigMap", "ringkeeper-nats")["data"]["nats.conf"]
        config = re.sub(
            r"0\.0\.0\.0:(\d+)", lambda m: f"127.0.0.1:{self._ports[index][int(m[1])]}", config
        )
        config = config.replace(_TLS, str(self.pki)).replace("/data", str(self._directory / name))
        path = self._directory / f"{name}.conf"
        path.write_text(config)
        env = {
            variable: re.sub(
                r"@ringkeeper-nats-(\d)\.[^:]+:6222",
                lambda m: f"@127.0.0.1:{self._ports[int(m[1])][6222]}",
                value,
            )
            for variable, value in self._environment("nats", name).items()
        }
        with (self._directory / "nats.log").open("ab") as log:
            command = [tools.nats(), "--config", path]
            self._running[index] = subprocess.Popen(command, env=env, stdout=log, stderr=log)

    def wait_until_healthy(self):
        eventually(lambda: all(is_ready(ports[8222], "/healthz") for ports in self._ports))

    def last_sequences(self):
        """Of the one stream, as each server has stored it: 0 where there is no copy yet."""

        def stored(port):
            with urlopen(f"http://127.0.0.1:{port}/jsz?streams=true") as answer:
                accounts = json.load(answer).get("account_details", ())
            copies = (each for account in accounts for each in account.get("stream_detail", ()))
            return max((each["state"]["last_seq"] for each in copies), default=0)

        return [stored(ports[8222]) for ports in self._ports]

    def kill(self, index):
        process = self._running.pop(index)
        process.kill()
        process.wait()

    def log(self):
        return (self._directory / "nats.log").read_text()

    def password(self, user):
        return base64.b64decode(
            self._rendered.get("Secret", "ringkeeper-nats")["data"][user]
        ).decode()

    def bus(self, user, replicas=None):
        login = Login(user, self.password(user), self.pki / "ca.crt")
        return Bus(self.url, login, replicas=replicas or self.count)

    def environment_of(self, service, pod):
        """What the service's pod would be given, but for its address and that of NATS."""
        env = self._environment(service, pod)
        del env["RINGKEEPER_HTTP_HOST"]
        env["RINGKEEPER_NATS_URL"] = self.url
        return {name: value.replace(_TLS, str(self.pki)) for name, value in env.items()}

    def _environment(self, component, pod):
        env = {}
        for each in self._rendered.pod(component)["containers"][0]["env"]:
            match each:
                case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                    value = pod
                case {"valueFrom": {"secretKeyRef": {"name": "ringkeeper-nats", "key": user}}}:
                    value = self.password(user)
                case _:
                    value = re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], each["value"])
            env[each["name"]] = value
        return env
