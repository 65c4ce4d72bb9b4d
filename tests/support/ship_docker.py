"""A Docker engine of the test's own, with stand-ins for what it would fetch from registries."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from packaging.utils import parse_sdist_filename, parse_wheel_filename

from services.lab import cache, host, images, maven, oci, tools
from services.lab.commands import run, tail
from services.lab.errors import LabError
from services.lab.extras import prometheus
from services.lab.state import free_ports
from tests.support.ship_chart import CHECKOUT
from tests.support.waiting import eventually

COMPOSE = "5.5.1"
DOCKERFILE = (CHECKOUT / "deploy/Dockerfile").read_text()
PYTHON_IMAGE, PYTHON = re.search(r"ARG BASE=(python:([\d.]+)\S*)", DOCKERFILE).groups()
MAVEN_IMAGE = re.search(r"ARG MAVEN_BASE=(\S+)", DOCKERFILE)[1]
LOCK = CHECKOUT / "requirements/image.txt"

# No bridge and no firewall rules: containers use the network that the engine is started in.
_START = """
    mount --make-rprivate /; mount --make-rshared /
    mount -t tmpfs tmpfs /run
    mkdir -p /etc/docker; mount -t tmpfs tmpfs /etc/docker
    for group in kernel vm; do mount --bind -o ro /proc/sys/$group /proc/sys/$group; done
    ip link set lo up
    "$1" -m http.server --bind 127.0.0.1 --directory "$2" "$3" 2> mirror.log &
    dockerd --host "unix://$PWD/socket" --data-root "$PWD/data" --exec-root /run/docker \
        --pidfile /run/docker.pid --cgroup-parent "$4" --bridge none --iptables=false \
        --ip-forward=false --oom-score-adjust 0 &
    wait $!
"""


class Parts:
    """All that has to be downloaded, which cannot be done from inside a lab's network."""

    def __init__(self):
        host.install_programs()
        packages = cache.entry("docker-engine", _unpack_packages)
        runtime = host.runtime()
        compose = tools.conda(f"docker-compose-{COMPOSE}", f"docker-compose=={COMPOSE}")
        self.programs = [
            *(root / part for root in (packages, runtime) for part in ("usr/bin", "usr/sbin")),
            compose / "bin",
        ]
        wanted = cache.fingerprint(cache.sha256(LOCK), maven.AGENTS, maven.PLUGIN)
        self.mirror = cache.entry(f"build-mirror-{wanted}", _fill_mirror)
        self.java = images.java(17)
        self.maven = oci.layer(f"maven-{tools.MAVEN}", _fill_maven)
        self.python = oci.layer(f"python-with-pip-{PYTHON}", _fill_python)
        self.debian = images.debian()
        self.busybox = packages / "bin/busybox"
        self.nats, self.prometheus = tools.nats(), prometheus.program()


class Docker:
    def __init__(self, parts: Parts, directory: Path, *, own_network: bool):
        """Without `own_network`, the calling thread must be inside a lab's."""
        self._parts = parts
        self._directory = directory
        self._own_network = own_network
        self._cgroup = f"ringkeeper-test-{secrets.token_hex(4)}"
        (self._port,) = free_ports(1)
        mirror = f"http://127.0.0.1:{self._port}"
        self.build_args = {"PIP_INDEX_URL": f"{mirror}/simple", "MAVEN_URL": f"{mirror}/maven"}
        self._env = {
            "PATH": os.pathsep.join([*map(str, parts.programs), *os.get_exec_path()]),
            "DOCKER_HOST": f"unix://{directory}/socket",
            "DOCKER_CONFIG": str(directory / "config"),
            "DOCKER_BUILDKIT": "0",
            "HOME": str(directory),
        }

    def __enter__(self):
        isolated = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        isolated += ["--net"] * self._own_network
        arguments = sys.executable, self._parts.mirror, str(self._port), self._cgroup
        with (self._directory / "dockerd.log").open("w") as log:
            self._engine = subprocess.Popen(
                [*isolated, "sh", "-ec", _START, "start", *arguments],
                cwd=self._directory,
                env=self._env,
                stdout=log,
                stderr=log,
            )
        try:
            eventually(self._answers)
            self("import", "--change", f"ENV PATH={images.PATH}", self._parts.debian.path, "debian")
        except BaseException as error:
            error.add_note(tail((self._directory / "dockerd.log").read_text()))
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with suppress(LabError):
            if containers := self("ps", "--all", "--quiet").split():
                self("rm", "--force", *containers)
        self._engine.kill()
        self._engine.wait()
        for parent, children, _ in os.walk("/sys/fs/cgroup"):
            if self._cgroup in children:
                with suppress(OSError):
                    Path(parent, self._cgroup).rmdir()
        shutil.rmtree(self._directory / "data", ignore_errors=True)

    def __call__(self, *arguments):
        return run("docker", *arguments, env=self._env)

    def compose(self, *arguments, cwd, env):
        return run("docker-compose", *arguments, cwd=cwd, env=self._env | env)

    def build(self, context, tag, *options, **arguments):
        for pair in (self.build_args | arguments).items():
            options += ("--build-arg", "=".join(pair))
        return self("build", "--network=host", "--force-rm", "--tag", tag, *options, context)

    def stand_in_for_bases(self):
        """The images that deploy/Dockerfile starts from."""
        self._stand_in(PYTHON_IMAGE, {"layer.tar": self._parts.python.path}, "ADD layer.tar /")
        self._stand_in(
            MAVEN_IMAGE,
            {"java.tar": self._parts.java.path, "maven.tar": self._parts.maven.path},
            "ADD java.tar maven.tar /",
            f"ENV JAVA_HOME={images.JAVA_HOME} PATH=/opt/maven/bin:{images.PATH}",
        )

    def stand_in_for(self, image, program, *instructions):
        """The real program on Debian, with the busybox `wget` that its published image has."""
        self._stand_in(
            image,
            {"program": program, "wget": self._parts.busybox},
            "COPY program wget /usr/local/bin/",
            'ENTRYPOINT ["program"]',
            *instructions,
        )

    def _stand_in(self, image, files, *instructions):
        context = self._directory / "context"
        context.mkdir()
        for name, path in files.items():
            shutil.copy(path, context / name)
        (context / "Dockerfile").write_text("\n".join(("FROM debian", *instructions)))
        self("build", "--network=none", "--tag", image, context)
        shutil.rmtree(context)

    def _answers(self):
        with suppress(LabError):
            return self("version")


def _unpack_packages(folder):
    run("apt-get", "download", "docker.io", "busybox-static", cwd=folder)
    for package in list(folder.glob("*.deb")):
        run("dpkg-deb", "--extract", package, folder)
        package.unlink()


def _python():
    return tools.conda(f"python-with-pip-{PYTHON}", f"python {PYTHON}.*", "pip")


def _fill_python(root):
    unused = shutil.ignore_patterns("__pycache__", "*.a", "test", "idlelib", "tcl*", "tk*")
    for part in ("bin", "lib"):
        shutil.copytree(_python() / part, root / "usr/local" / part, symlinks=True, ignore=unused)


def _fill_maven(root):
    shutil.copytree(tools.maven().resolve().parents[1], root / "opt/maven")


def _fill_mirror(folder):
    """The locked wheels and the agents, laid out as a package index and a Maven repository."""
    download = (_python() / "bin/python", "-m", "pip", "download", "--dest", folder)
    run(*download, "--no-deps", "--requirement", LOCK)
    run(*download, "hatchling", "setuptools", "wheel")
    for package in [*folder.glob("*.whl"), *folder.glob("*.tar.gz")]:
        parse = parse_wheel_filename if package.suffix == ".whl" else parse_sdist_filename
        project = folder / "simple" / parse(package.name)[0]
        project.mkdir(parents=True, exist_ok=True)
        package.rename(project / package.name)
    # Maven's own cache has a repository's layout, and the lab has fetched the same artifacts.
    maven.agents()
    (folder / "maven").symlink_to(maven.repository())
