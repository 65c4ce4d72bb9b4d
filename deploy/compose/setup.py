"""setup.py KUBECONFIG CREDENTIALS [OUTPUT]: all that Compose's services need before they start.

It runs as root, to read a kubeconfig of any owner and to give each copy to its reader alone.
"""

import asyncio
import json
import os
import secrets
import socket
import sys
from datetime import UTC, datetime
from pathlib import Path

from shared.api.crds import all_crds
from shared.api.kinds import CRD, LEASE
from shared.api.objects import key_of
from shared.kube.client import Kube, KubeError

SERVICE_USER = (999, 999)
CLOCK_SKEW_SECONDS = 10


def main(kubeconfig: Path, credentials: Path, output: Path | None = None) -> None:
    try:
        asyncio.run(apply_crds(kubeconfig))
    except KubeError as error:
        sys.exit(f"cannot apply the CRDs: {error}")
    write(credentials / "kubeconfig", kubeconfig.read_text(), SERVICE_USER)
    configure_nats(credentials)
    if output:
        checkout = Path(__file__).stat()
        os.chown(output, checkout.st_uid, checkout.st_gid)
        write(output / "kubeconfig", kubeconfig.read_text(), (checkout.st_uid, checkout.st_gid))
    print("The CRDs are applied. The status page will be at http://127.0.0.1:8480")


async def apply_crds(kubeconfig: Path) -> None:
    async with await Kube.connect(kubeconfig) as kube:
        await refuse_a_served_cluster(kube)
        for crd in all_crds():
            await kube.apply(CRD, crd)


async def refuse_a_served_cluster(kube: Kube) -> None:
    for lease in await kube.list(LEASE):
        spec, key = lease.get("spec") or {}, key_of(lease)
        holder = spec.get("holderIdentity")
        if key.name != "ringkeeper-cassandra" or not holder:
            continue
        ours = holder.rpartition("-")[0] == socket.gethostname()
        age = datetime.now(UTC) - datetime.fromisoformat(spec["renewTime"])
        if not ours and age.total_seconds() < spec["leaseDurationSeconds"] + CLOCK_SKEW_SECONDS:
            sys.exit(f"Ringkeeper already serves this cluster: {holder} holds the Lease {key}")


def configure_nats(credentials: Path) -> None:
    # Kept, since this runs again at each `up` while NATS may not.
    kept = credentials / "nats-password"
    password = kept.read_text() if kept.exists() else secrets.token_hex(24)
    config = {
        "listen": "127.0.0.1:8422",
        "http": "127.0.0.1:8423",
        "jetstream": {"store_dir": "/tmp"},
        "authorization": {"user": "ringkeeper", "password": password},
    }
    write(kept, password, SERVICE_USER)
    write(credentials / "nats.conf", json.dumps(config, indent=2), SERVICE_USER)


def write(path: Path, text: str, owner: tuple[int, int]) -> None:
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600, exist_ok=False)
    draft.write_text(text)
    os.chown(draft, *owner)
    draft.rename(path)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
