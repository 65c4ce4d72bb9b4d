"""The programs that a lab runs, at pinned versions. Each is installed on first use."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from services.lab import cache
from services.lab.commands import run
from services.lab.errors import LabError

KUBERNETES = "1.34.3"
HELM = "4.2.0"
COREDNS = "1.8.4"
GO = "1.26.3"
MAVEN = "3.9.16"
JAVA = {11: "11.0.30", 17: "17.0.18"}
# Packaged builds of these two are too old: etcd 3.4 cannot report watch progress, and
# NATS 2.9 silently ignores newer consumer options.
ETCD = "3.6.17"
NATS = "2.15.3"


def conda(name: str, *specs: str) -> Path:
    """A cached environment holding the given conda-forge packages."""

    def build(folder: Path) -> None:
        # On a thread of its own, since the caller's may be running an event loop.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, _install(specs, folder, cache.root() / name)).result()

    return cache.entry(name, build)


async def _install(specs: tuple[str, ...], folder: Path, final: Path) -> None:
    import rattler  # Slow to load, and absent from the Ringkeeper image.

    downloads = cache.root() / "conda"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            folder,
            cache_dir=downloads / "packages",
            alternative_target_prefix=final,
            show_progress=False,
        )
    except Exception as error:  # Its errors share no narrower base.
        raise LabError(f"cannot install {', '.join(specs)} from conda-forge: {error}") from error


def kubernetes(program: str) -> Path:
    specs = (f"kubernetes-{part}=={KUBERNETES}" for part in ("server", "node", "client"))
    return conda(f"kubernetes-{KUBERNETES}", *specs) / "bin" / program


def helm() -> Path:
    return conda(f"helm-{HELM}", f"kubernetes-helm=={HELM}") / "bin/helm"


def coredns() -> Path:
    return conda(f"coredns-{COREDNS}", f"coredns=={COREDNS}") / "bin/coredns"


def java_home(release: int) -> Path:
    return conda(f"java-{JAVA[release]}", f"openjdk=={JAVA[release]}") / "lib/jvm"


def maven() -> Path:
    return conda(f"maven-{MAVEN}", f"maven=={MAVEN}", f"openjdk=={JAVA[17]}") / "bin/mvn"


def etcd() -> Path:
    return _go_program("etcd", "go.etcd.io/etcd/server/v3", ETCD)


def nats() -> Path:
    return _go_program("nats-server", "github.com/nats-io/nats-server/v2", NATS)


def _go_program(program: str, module: str, version: str) -> Path:
    def build(folder: Path) -> None:
        # `go install` refuses etcd for its replace directives; an empty module ignores them.
        with go_module(folder) as (go, _):
            go("get", f"{module}@v{version}")
            go("build", "-ldflags=-s -w", "-o", folder / program, module)

    return cache.entry(f"{program}-{version}", build) / program


@contextmanager
def go_module(parent: Path) -> Iterator[tuple[Callable[..., str], Path]]:
    """The `go` command in a new, empty module, and that module's folder.

    Go's caches go with it, unless GOCACHE and GOMODCACHE name others.
    """
    go = conda(f"go-{GO}", f"go-nocgo=={GO}") / "bin/go"
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        work = Path(scratch)
        env = {
            "GOCACHE": str(work / ".build"),
            "GOMODCACHE": str(work / ".modules"),
            **{key: value for key, value in os.environ.items() if key != "GOROOT"},
            "CGO_ENABLED": "0",
            "GOFLAGS": "-modcacherw -buildvcs=false -trimpath",
            "GOWORK": "off",
        }
        run(go, "mod", "init", "build", cwd=work, env=env)
        yield partial(run, go, cwd=work, env=env), work


def install_control_plane() -> None:
    """Install all that a simulated lab needs, side by side."""
    with ThreadPoolExecutor() as pool:
        for job in (pool.submit(etcd), pool.submit(nats), pool.submit(kubernetes, "kubectl")):
            job.result()
