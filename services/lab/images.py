"""The lab's images, built from packages so that no image registry is needed."""

import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from services.lab import cache, cassandra_tools, extras, host, maven, oci, python_layers, tools
from services.lab.commands import run
from services.lab.node_config import PAUSE

DEBIAN = "bookworm"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
JAVA_HOME = "/opt/java/openjdk"
CASSANDRA_ID = 999


@dataclass(frozen=True)
class Images:
    helper: str  # the name of Ringkeeper's image
    large: tuple[Path, ...]  # archives that rarely change
    small: Path  # Ringkeeper's source, on layers that `large` holds


def build(cassandra: Sequence[str], others: Sequence[str] = ()) -> Images:
    host.install_programs()
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(host.runtime), pool.submit(tools.coredns)]
        rings = [pool.submit(_cassandra, version) for version in sorted(set(cassandra))]
        extra = [pool.submit(extras.archive, name) for name in sorted(set(others))]
        python = python_layers.interpreter(), python_layers.dependencies()
        runtime = [debian(), *python, _agents()]
        for job in jobs:
            job.result()
    config = {
        "Entrypoint": ["ringkeeper"],
        "Env": [f"PATH={python_layers.PREFIX}/bin:{PATH}", "LANG=C.UTF-8"],
        "User": f"{CASSANDRA_ID}:{CASSANDRA_ID}",
    }
    layers = [*runtime, python_layers.source()]
    helper = f"ringkeeper.local/ringkeeper:{cache.fingerprint(*(each.digest for each in layers))}"
    # A sandbox's first process has to reap orphans in pods that share their pid namespace.
    pause = {"Entrypoint": ["/bin/bash", "-c", "trap exit TERM INT; sleep infinity & wait"]}
    large = (
        oci.archive(PAUSE, [debian()], pause | {"Env": [f"PATH={PATH}"]}, omit=[debian()]),
        *(job.result() for job in (*rings, *extra)),
    )
    base = oci.archive("ringkeeper.local/runtime:1", runtime, config)
    return Images(helper, (base, *large), oci.archive(helper, layers, config, omit=runtime))


def on_debian(name: str, layers: Sequence[oci.Layer], config: Mapping[str, object]) -> Path:
    """An image of these layers over the Debian root that every node already holds."""
    return oci.archive(_qualified(name), [debian(), *layers], config, omit=[debian()])


def _qualified(name: str) -> str:
    """The name under which containerd looks an image up."""
    first, _, rest = name.partition("/")
    if not rest:
        return f"docker.io/library/{name}"
    return name if "." in first or ":" in first else f"docker.io/{name}"


def debian() -> oci.Layer:
    def fill(root: Path) -> None:
        # In namespaces of its own, so that a failure cannot leave /proc mounted in the cache.
        isolated = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
        run(*isolated, "debootstrap", "--variant=minbase", "--force-check-gpg", DEBIAN, root)
        run("chroot", root, "groupadd", "--system", f"--gid={CASSANDRA_ID}", "cassandra")
        user = (f"--uid={CASSANDRA_ID}", "--gid=cassandra", "--home-dir=/var/lib/cassandra")
        run("chroot", root, "useradd", "--system", *user, "cassandra")
        for folder in ("var/lib/cassandra", "var/log/cassandra"):
            (root / folder).mkdir()
            shutil.chown(root / folder, CASSANDRA_ID, CASSANDRA_ID)
        unused = ("doc", "info", "locale", "man")
        for folder in ("dev", "var/cache/apt", "var/lib/apt", *(f"usr/share/{u}" for u in unused)):
            shutil.rmtree(root / folder)
            (root / folder).mkdir()

    return oci.layer(f"debian-{DEBIAN}", fill)


def _cassandra(version: str) -> Path:
    """Like the stock image in all that Ringkeeper relies on, and in where its tools are."""
    library = oci.layer(
        f"cassandra-{version}",
        lambda root: shutil.copytree(maven.cassandra_lib(version), root / "opt/cassandra/lib"),
    )
    scripts = oci.layer(
        f"cassandra-tools-{cache.fingerprint(cassandra_tools.files(version))}",
        lambda root: cassandra_tools.write(version, root),
    )
    config = {
        "Cmd": ["bash"],
        "Env": [
            f"PATH={cassandra_tools.HOME}/bin:{JAVA_HOME}/bin:{PATH}",
            f"JAVA_HOME={JAVA_HOME}",
            f"CASSANDRA_HOME={cassandra_tools.HOME}",
            f"CASSANDRA_CONF={cassandra_tools.CONF}",
            f"CASSANDRA_VERSION={version}",
            "LANG=C.UTF-8",
        ],
    }
    layers = [java(maven.java_release(version)), library, scripts]
    return on_debian(f"cassandra:{version}", layers, config)


def java(release: int) -> oci.Layer:
    def fill(root: Path) -> None:
        home, target = tools.java_home(release), root / JAVA_HOME.lstrip("/")
        unused = shutil.ignore_patterns("jmods", "src.zip", "include", "man", "demo", "fonts")
        shutil.copytree(home, target, ignore=unused, ignore_dangling_symlinks=True)
        # This build looks for its C libraries in the folder above its home.
        for library in ("libz.so.1", "libstdc++.so.6", "libgcc_s.so.1"):
            shutil.copy(home.parent / library, target.parent)

    return oci.layer(f"java-{tools.JAVA[release]}", fill)


def _agents() -> oci.Layer:
    agents = maven.agents()
    return oci.layer(
        agents.name, lambda root: shutil.copytree(agents, root / "opt/ringkeeper/agents")
    )
