"""containerd's image store, unpacked once and shared by hard links.

Importing Cassandra takes a node many seconds and most of a gigabyte. Unpacked layers never
change, so a new node links to their files and copies only containerd's two databases.
"""

import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

from services.lab import cache, host
from services.lab.commands import run
from services.lab.errors import LabError

FILL = """
    mount -t tmpfs tmpfs /run
    cd "$1"; PATH=$2:$PATH; shift 2
    echo 'version = 2
    disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]' > /run/config
    containerd --config /run/config --root "$PWD" --log-level error &
    until [ -S /run/containerd/containerd.sock ]; do kill -0 $!; sleep 0.1; done
    for archive; do ctr --namespace k8s.io images import "$archive"; done
    kill $!; wait
"""


def holding(archives: Sequence[Path]) -> Path:
    """A cached containerd root with these images in it."""
    runtime = host.runtime()

    def build(folder: Path) -> None:
        isolated = ("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child")
        script = ("sh", "-ec", FILL, "fill")
        run(*isolated, "--mount-proc", *script, folder, runtime / "usr/bin", *archives)

    return cache.entry(f"image-store-{cache.fingerprint(runtime, *archives)}", build)


def clone(store: Path, target: Path) -> None:
    draft = target.with_suffix(".partial")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        run("cp", "--archive", "--link", store, draft)
    except LabError:  # Links cannot cross file systems.
        shutil.rmtree(draft, ignore_errors=True)
        run("cp", "--archive", "--reflink=auto", store, draft)
    for database in store.glob("*/*.db"):
        copy = draft / database.relative_to(store)
        copy.unlink()
        shutil.copyfile(database, copy)
    draft.rename(target)


def import_into(socket: Path, archive: Path) -> None:
    ctr = host.runtime() / "usr/bin/ctr"
    run(ctr, "--address", socket, "--namespace", "k8s.io", "images", "import", archive)


def is_image(archive: Path) -> bool:
    try:
        with tarfile.open(archive, "r:") as tar:
            return any(Path(each.name).name in ("manifest.json", "oci-layout") for each in tar)
    except tarfile.TarError:
        return False
