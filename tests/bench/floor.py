"""The floor: a bare loop that watches one resource and writes one child, with Ringkeeper's client.

Its resource is a copy of the K8ssandra CRD under another group, so an edit costs the API server
the same. A second loop has a resource with no schema and no status, and so shows what ours costs.
Run as `python -m tests.bench.floor NAME NAMESPACE`.
"""

import sys
from dataclasses import replace

import uvloop

from shared.api.kinds import K8SSANDRA, SERVICE, Kind
from shared.api.objects import key_of
from shared.kube.client import Kube

FLOOR, NO_SCHEMA = "floor", "no-schema"  # each names a loop, its resource and its child


def kind_of(name: str) -> Kind:
    return replace(K8SSANDRA, api_version=f"{name}.bench.ringkeeper.dev/v1alpha1")


async def main(name: str, namespace: str) -> None:
    async with await Kube.connect() as kube:
        async for change, owner in kube.watch(kind_of(name), namespace, version=0, seconds=86400):
            if change != "BOOKMARK":
                labels = owner["spec"]["cassandra"].get("serviceMetadata", {}).get("labels", {})
                await kube.patch(SERVICE, key_of(owner), {"metadata": {"labels": labels}})


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
