"""Runs the real programs of a simulated Prometheus pod, as its spec describes them.

Each container gets its arguments, variables, volumes, user and service account. They share the
caller's network, so it must be a private one, and hold one such pod at a time.
"""

import asyncio
import shlex
import sys
from contextlib import ExitStack, contextmanager, suppress

from services.lab.simulator.kubelet import inputs
from services.lab.simulator.programs import NO_STAND_INS
from shared.api import kinds
from shared.api.objects import annotations_of, is_deleting, key_of, name_of, uid_of
from tests.support.built_programs import process, program
from tests.support.waiting import PATIENCE_SECONDS, repeating

POD_METADATA = {"annotations": {NO_STAND_INS: "true"}}  # marks the pods to run
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@contextmanager
def running_pods(lab, namespace, directory):
    running = {}

    def follow():
        wanted = {uid_of(pod): pod for pod in lab.kube.list(kinds.POD, namespace) if _is_due(pod)}
        for uid in running.keys() - wanted.keys():
            running.pop(uid).close()
        for uid in wanted.keys() - running.keys():
            running[uid] = _Pod(lab, wanted[uid], directory)
        for each in running.values():
            # Its ConfigMaps and Secrets can come a moment after it, and go a moment before.
            with suppress(inputs.Missing):
                each.sync()

    try:
        with repeating(follow, interval=1):
            yield
    finally:
        for each in running.values():
            each.close()


def _is_due(pod):
    is_placed = pod["status"].get("podIP") and not is_deleting(pod)
    return is_placed and NO_STAND_INS in annotations_of(pod)


class _Reader:
    """The lab's blocking client, in the shape that the simulator's `inputs` expects."""

    def __init__(self, kube):
        self._kube = kube

    async def get(self, kind, key):
        return self._kube.find(kind, key.name, key.namespace)


class _Pod(ExitStack):
    def __init__(self, lab, pod, directory):
        super().__init__()
        self._lab, self._pod, self._spec = lab, pod, pod["spec"]
        self._claims, self._folder = directory / "claims", directory / uid_of(pod)
        self._written = {}

    def sync(self):
        has_started = bool(self._written)
        self._write_files()
        if has_started:
            return
        for container in self._spec.get("initContainers", ()):
            assert self._run(container).wait(PATIENCE_SECONDS) == 0, container["name"]
        for container in self._spec["containers"]:
            self._run(container)

    def _write_files(self):
        wanted = {}
        for container in (*self._spec.get("initContainers", ()), *self._spec["containers"]):
            files = self._read(inputs.files_of, container) | {"/etc/hosts": b"127.0.0.1 localhost"}
            wanted |= {self._path(container, path): content for path, content in files.items()}
        for path in self._written.keys() - wanted.keys():
            path.unlink()
        for path, content in wanted.items() - self._written.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := self._folder / "draft").write_bytes(content)
            draft.rename(path)
        self._written = wanted

    def _read(self, reader, container):
        address = self._pod["status"]["podIP"]
        return asyncio.run(reader(_Reader(self._lab.kube), self._pod, container, address))

    def _path(self, container, path):
        return self._folder / container["name"] / path.lstrip("/")

    def _run(self, container):
        env = self._read(inputs.variables_of, container)
        command, args = (
            [inputs.expand(each, env) for each in container.get(field, ())]
            for field in ("command", "args")
        )
        if command[:1] == ["python"]:  # the login proxy, which needs this machine's Python
            rest = (self._path(container, each) if each[0] == "/" else each for each in command[1:])
            line = [sys.executable, *rest]
        else:
            name = container["image"].rpartition("/")[2].partition(":")[0]
            line = self._confined(container, program(name), [*command[1:], *args])
        port = str(self._lab.state.ports["apiserver"])
        env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": port}
        log = self._folder / f"{name_of(self._pod)}.{container['name']}.log"
        return self.enter_context(process(self._lab, line, log, env))

    def _confined(self, container, binary, arguments):
        """In a root of its own, of which only its volumes are writable."""
        self._path(container, "/program").touch()
        script = [["mount", "--bind", binary, self._path(container, "/program")]]
        for mount in container["volumeMounts"]:
            target = self._path(container, mount["mountPath"])
            if not target.exists():
                target.mkdir(parents=True)
            if mount["mountPath"] == _ACCOUNT:
                (target / "token").write_text(self._token())
            if source := self._writable(mount):
                script.append(["mount", "-o", "bind,ro" if mount.get("readOnly") else "bind"])
                script[-1] += [source, target]
        user = f"--userspec={self._spec['securityContext']['runAsUser']}:65534"
        script.append(["exec", "chroot", user, self._path(container, "/"), "/program", *arguments])
        lines = "\n".join(shlex.join(map(str, each)) for each in script)
        return ["unshare", "--mount", "sh", "-ec", lines]

    def _writable(self, mount):
        (volume,) = (each for each in self._spec["volumes"] if each["name"] == mount["name"])
        if claim := volume.get("persistentVolumeClaim"):
            folder = self._claims / claim["claimName"]
        elif "emptyDir" in volume:
            folder = self._folder / "volumes" / volume["name"]
        else:
            return None
        (folder := folder / mount.get("subPath", "")).mkdir(parents=True, exist_ok=True)
        folder.chmod(0o777)
        return folder

    def _token(self):
        namespace, account = key_of(self._pod).namespace, self._spec["serviceAccountName"]
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self._lab.kube.request("POST", path, {})["status"]["token"]
