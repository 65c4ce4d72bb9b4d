"""Reading a backup: what it holds, and this member's part of it. Cassandra keeps running."""

import json

from . import catalog, fetching, replay, spool, staging, volume, windows
from .archive import Archive
from .common import Json, Pod, Refusal
from .storage import DESCRIBED, Bucket, opened


def inspect(pod: Pod, order: Json) -> Json:
    name = order["backup"]
    with opened(pod, order) as bucket:
        ring = catalog.membership(bucket, name)
        parts = [
            _describe(bucket, member, name) | {"hostId": host_id, "unfilled": ring.unfilled}
            for member, host_id in ring.present.items()
        ]
        return {"parts": sorted([*parts, *ring.absent], key=lambda part: part["name"])}


def download(pod: Pod, order: Json) -> Json:
    places = volume.Places(pod.data)
    fetching.prepare(places, order["id"])
    if not fetching.is_done(places, order["id"]):
        with opened(pod, order) as bucket:
            manifest = json.loads(bucket.verified_part(order["source"], order["backup"]).manifest)
            extra = _commit_log(places, bucket, order) if order.get("at") else None
            fetching.fetch(places, order, manifest, bucket.driver.download_blobs, extra)
    return {"unfilled": replay.needs_repair(places.replay)}


def contents(pod: Pod, order: Json) -> Json:
    name = order["backup"]
    with opened(pod, order) as bucket:
        members = list(catalog.membership(bucket, name).present)
        sizes = {
            member: staging.sizes_of(json.loads(bucket.part(member, name).manifest))
            for member in members
        }
        for file in (DESCRIBED, "schema.cql"):
            for member in members:
                if blob := bucket.under(member, name, "meta").get(file):
                    return {"cql": bucket.driver.read_blob_as_string(blob), "sizes": sizes}
    raise Refusal(f"backup {name} is damaged: it has no schema.cql")


def fetch(pod: Pod, order: Json) -> None:
    places = volume.Places(pod.data)
    staging.prepare(places, order)
    if places.read("downloaded") == order["id"]:
        return
    with opened(pod, order) as bucket:
        manifests = {
            source: json.loads(bucket.part(source, order["backup"]).manifest)
            for source in order["sources"]
        }
        staging.fetch(places, order, manifests, bucket.driver.download_blobs)


def _commit_log(places: volume.Places, bucket: Bucket, order: Json) -> fetching.ExtraDownload:
    base = windows.base_of(bucket, order["backup"], order["source"])
    if base is None:
        raise Refusal(f"backup {order['backup']} was made without pointInTime")
    archive, at = Archive(bucket, order["source"]), spool.from_text(order["at"])
    return fetching.ExtraDownload(
        replay.room_for(archive.chain(base), at),
        lambda: replay.prepare(archive, base, at, places.work, places.live, places.download),
    )


def _describe(bucket: Bucket, member: str, name: str) -> Json:
    part = bucket.part(member, name)
    place = json.loads(part.tokenmap)[member]
    return {
        "name": member,
        "datacenter": place["dc"],
        "rack": place["rack"],
        "tokens": sorted(place["tokens"]),
        "version": part.release_version,
    }
