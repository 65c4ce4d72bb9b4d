"""What a lab needs of the machine, and the Debian packages behind real nodes."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from services.lab import cache, network
from services.lab.addresses import IpFamily
from services.lab.commands import run
from services.lab.errors import LabError

# Installed when missing. None of them brings a daemon.
PROGRAMS = {"ip": "iproute2", "iptables": "iptables", "debootstrap": "debootstrap"}
# Only unpacked into the cache: installing containerd would start it, or replace Docker's.
RUNTIME = ("containerd", "runc", "containernetworking-plugins")
# Each node mounts its own empty copy of these.
PRIVATE = (Path("/run"), Path("/var/lib"), Path("/var/log"))


def why_no_real_nodes() -> str | None:
    """The reason that real nodes cannot run here, if there is one."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "they need root on Linux"
    if not shutil.which("apt-get"):
        return "they need a Debian or Ubuntu system"
    probe = """
        echo 1 > /proc/sys/net/ipv4/ip_forward
        cd "$1"; mkdir lower upper work merged
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged
    """
    cache.root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.root()) as scratch:
        try:
            run("unshare", "-nmupf", "--mount-proc", "sh", "-ec", probe, "probe", scratch)
        except LabError as error:
            return f"they need namespaces and overlay mounts ({str(error).splitlines()[-1]})"
    return None


def require(directory: Path, *, real_nodes: bool) -> None:
    if sys.platform != "linux":
        raise LabError("the lab runs on Linux only")
    if not real_nodes:
        return
    if reason := why_no_real_nodes():
        raise LabError(f"real nodes cannot run here: {reason}. Try --simulate")
    for path in (directory, cache.root()):
        if hidden := next((folder for folder in PRIVATE if path.is_relative_to(folder)), None):
            raise LabError(f"real nodes cannot use {path}: each has a {hidden} of its own")


def require_family(family: IpFamily) -> None:
    try:
        run("unshare", "--net", "sh", "-ec", network.forwarding(family))
    except LabError as error:
        cause = str(error).splitlines()[-1]
        raise LabError(f"this kernel cannot route --ip-family {family} ({cause})") from None


def install_programs() -> None:
    (cache.root() / ".work").mkdir(parents=True, exist_ok=True)
    with cache.locked(cache.root() / ".work/apt.lock"):
        missing = [package for program, package in PROGRAMS.items() if not shutil.which(program)]
        if not Path("/usr/share/keyrings/debian-archive-keyring.gpg").exists():
            missing.append("debian-archive-keyring")
        if missing:
            _apt("update")
            _apt("install", "--yes", "--no-install-recommends", "--no-remove", *missing)


def runtime() -> Path:
    """A root folder with containerd and runc in usr/bin and usr/sbin, and CNI in usr/lib/cni."""

    def build(folder: Path) -> None:
        with cache.locked(cache.root() / ".work/apt.lock"):
            _apt("update")
            _apt("download", *RUNTIME, cwd=folder)
        for package in list(folder.glob("*.deb")):
            run("dpkg-deb", "--extract", package, folder)
            package.unlink()

    release = cache.fingerprint(Path("/etc/os-release").read_text(), RUNTIME)
    return cache.entry(f"container-runtime-{release}", build)


def _apt(*arguments: str, cwd: Path | None = None) -> None:
    quiet = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    run("apt-get", "-o", "DPkg::Lock::Timeout=120", *arguments, cwd=cwd, env=os.environ | quiet)
